import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

import coarsegrain as cg

torch = pytest.importorskip("torch")
pytest.importorskip("torch_geometric")

from coarsegrain_pyg import Coarsen, pool, unpool  # noqa: E402
from torch_geometric.data import Batch, Data, HeteroData, InMemoryDataset  # noqa: E402
from torch_geometric.nn import GCN  # noqa: E402
from torch_geometric.utils import grid, to_dense_adj, to_undirected  # noqa: E402

torch.set_num_threads(1)  # its idle threads spin, which starves tests that run side by side


def communities(count=600, seed=0):
    """Three classes, with features too noisy to tell a node's class by themselves, and 30 labels."""
    rng = np.random.default_rng(seed)
    y, sources = np.arange(count) % 3, rng.integers(count, size=4 * count)
    targets = 3 * rng.integers(count // 3, size=len(sources))
    targets += np.where(rng.random(len(sources)) < 0.8, y[sources], rng.integers(3, size=len(sources)))
    return Data(
        x=torch.tensor(np.eye(3, 8)[y] + rng.standard_normal((count, 8)), dtype=torch.float32),
        edge_index=to_undirected(torch.tensor(np.array([sources, targets]))),
        y=torch.tensor(y),
        train_mask=torch.arange(count) < 30,
    )


def ring(count, **more):
    nodes = torch.arange(count)
    x = torch.randn(count, 3, generator=torch.Generator().manual_seed(count))
    return Data(**{"x": x, "edge_index": to_undirected(torch.stack([nodes, nodes.roll(1)]))} | more)


def pieces(data, assignment):
    """The number of connected pieces that the groups fall into."""
    inner = data.edge_index[:, assignment[data.edge_index[0]] == assignment[data.edge_index[1]]].numpy()
    links = sp.coo_array((np.ones(inner.shape[1]), tuple(inner)), (data.num_nodes,) * 2)
    return connected_components(links, directed=False)[0]


def accuracy(training, full):
    torch.manual_seed(0)
    model = GCN(8, 16, 2, 3)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.02, weight_decay=5e-4)
    for _ in range(60):
        optimiser.zero_grad()
        scores = model(training.x, training.edge_index, training.edge_weight)
        torch.nn.functional.cross_entropy(
            scores[training.train_mask], training.y[training.train_mask]
        ).backward()
        optimiser.step()
    return float((model(full.x, full.edge_index).argmax(1) == full.y)[~full.train_mask].float().mean())


def test_a_network_trained_on_the_small_graph_works_on_the_full_one():
    data = communities()
    small = Coarsen(ratio=0.03)(data)
    assert small.num_nodes == 18 and small.validate()
    assert accuracy(small, data) > max(accuracy(data, data) - 0.02, 0.85)


def test_the_training_set_is_what_dense_algebra_gives():
    data = communities(90)
    data.edge_index = data.edge_index[:, data.edge_index[0] != data.edge_index[1]]
    small = Coarsen(size=9)(data)
    looped = to_dense_adj(data.edge_index)[0] + torch.eye(90)
    scales = looped.sum(1) ** -0.5
    step = scales[:, None] * looped * scales
    members = torch.nn.functional.one_hot(small.assignment).T * (1.0 + 2 * data.train_mask)
    assert torch.allclose(small.x, members @ step @ step @ data.x / members.sum(1)[:, None], atol=1e-6)
    assert torch.equal(to_dense_adj(small.edge_index, edge_attr=small.edge_weight)[0], torch.eye(9))
    geometry = {"method": "features", "labels": data.y.where(data.train_mask, -1).numpy()}
    result = cg.coarsen(
        looped.numpy() - np.eye(90), size=9, load={"features": data.x.numpy()}, geometry=geometry
    )
    assert (
        unpool(small.y, small.assignment).tolist() == result.predictions.tolist() and small.train_mask.all()
    )
    assert small.verdict == f"{result.report['verdict']['grade']} for learning"


def test_the_small_graph_is_what_dense_algebra_gives():
    data = communities(60)
    data.edge_weight = 1.0 + data.edge_index.sum(0)
    small = Coarsen(size=7, use_labels=False)(data)
    groups = torch.nn.functional.one_hot(small.assignment).float()
    full, reduced = (to_dense_adj(each.edge_index, edge_attr=each.edge_weight)[0] for each in (data, small))
    assert torch.allclose(reduced, groups.T @ full @ groups)
    assert torch.allclose(small.x, groups.T @ data.x / groups.sum(0)[:, None], atol=1e-6)
    votes = groups[:30].T @ torch.nn.functional.one_hot(data.y[:30]).float()
    assert torch.equal(small.train_mask, votes.any(1))
    assert torch.equal(small.y, votes.argmax(1).where(votes.any(1), -1))


def test_labels_outside_the_training_mask_are_never_seen():
    data = communities(150)
    other = data.clone()
    other.y[30:] = 7
    first, second = (Coarsen(size=40)(each) for each in (data, other))
    assert torch.equal(first.assignment, second.assignment) and torch.equal(first.y, second.y)
    del data.train_mask, other.train_mask
    first, second = (Coarsen(size=40)(each) for each in (data, other))
    assert torch.equal(first.assignment, second.assignment) and (second.y == -1).all()


@pytest.mark.parametrize("options", [{}, {"condense": False}, {"use_labels": False}])
@pytest.mark.parametrize("suffix", ["idx", "index"])
def test_a_split_by_indices_is_the_same_as_one_by_masks(suffix, options):
    masked, indexed = communities(90), communities(90)
    del indexed.train_mask
    indexed.y[30:] = 7
    indexed[f"train_{suffix}"], indexed[f"test_{suffix}"] = torch.arange(30), torch.arange(30, 90)
    first, second = (Coarsen(size=20, **options)(each) for each in (masked, indexed))
    assert set(first.keys()) == set(second.keys())
    assert torch.equal(first.y, second.y) and torch.equal(first.train_mask, second.train_mask)


def test_each_attribute_is_reduced_or_dropped():
    data = ring(
        40,
        z=torch.arange(40) // 15,
        name="ring",
        u=torch.ones(1, 5),
        face=torch.tensor([[0, 0], [13, 0], [27, 1]]),
    )
    data.weight, data.length, data.bond = torch.ones(80), torch.full((80,), 1.5), torch.full((80, 2), 3)
    data.charge, data.colour, data.names = np.ones(40), torch.ones(40), list(map(str, range(40)))
    data.test_mask, data.root_index, data.adj_t = torch.ones(40).bool(), torch.tensor([39]), torch.eye(40)
    data.edge_label_index, data.edge_label = data.edge_index, torch.ones(80)
    small = Coarsen(size=10, reductions={"charge": "sum", "colour": None})(data)
    kept = {"x", "edge_index", "z", "name", "u", "face", "weight", "length", "bond", "charge"}
    assert set(small.keys()) == kept | {"edge_weight", "assignment", "num_nodes", "verdict"}
    assert torch.equal(small.weight, small.edge_weight) and small.weight.sum() == 80
    assert (
        small.length.tolist() == [1.5] * small.num_edges and small.bond.tolist() == [[3, 3]] * small.num_edges
    )
    assert small.z.tolist() == [int(data.z[small.assignment == group].mode().values) for group in range(10)]
    assert small.charge.tolist() == small.assignment.bincount().tolist()
    assert small.face.tolist() == small.assignment[data.face[:, :1]].tolist()


@pytest.mark.parametrize("features", ["random", "equal", None])
def test_without_classes_the_levels_of_a_mesh_are_connected_and_nested(features):
    edge_index, pos = grid(12, 15)
    x = {
        "random": torch.randn(180, 4, generator=torch.Generator().manual_seed(0)),
        "equal": torch.ones(180, 1),
    }
    mesh = Data(x=x.get(features), edge_index=edge_index, pos=pos)
    batch = Batch.from_data_list(
        [mesh, ring(20, x=mesh.x if features is None else mesh.x[:20], pos=pos[:20])]
    )
    fine, coarse = Coarsen(ratio=[0.25, 0.05])(batch)
    assert fine.batch.bincount().tolist() == [45, 5] and coarse.batch.bincount().tolist() == [9, 1]
    assert pieces(batch, fine.assignment) == 50 and pieces(batch, coarse.assignment) == 10
    assert torch.equal(coarse.from_finer[fine.assignment], coarse.assignment)
    assert Coarsen(ratio=0.1)(mesh).num_nodes == 18


def test_components_add_groups_only_where_the_size_has_no_room_for_them():
    data = ring(40, x=torch.ones(46, 1))
    assert Coarsen(size=20)(data).num_nodes == 20
    small = Coarsen(size=5)(data)
    assert small.num_nodes == 2 + 6 == pieces(data, small.assignment)
    assert Coarsen(size=5, connected=False)(data).num_nodes == 5


def test_levels_that_follow_the_classes_are_nested_and_meet_their_sizes_among_equal_nodes():
    data = communities(120)
    equal = ring(120, x=torch.ones(120, 1), y=data.y, train_mask=data.train_mask)
    for graph in (data, equal):
        fine, coarse = Coarsen(size=[30, 6])(graph)
        assert (fine.num_nodes, coarse.num_nodes) == (30, 6)
        assert torch.equal(coarse.from_finer[fine.assignment], coarse.assignment)
        assert torch.equal(coarse.y[coarse.from_finer], fine.y)


def test_graphs_of_one_node_or_without_edges_can_be_batched_with_others():
    def molecule(count, bonds):
        edges = ring(max(count, 2)).edge_index[:, :bonds]
        return Data(
            x=torch.ones(count, 3),
            edge_index=edges,
            bond=torch.ones(bonds).long(),
            z=torch.ones(count).long(),
            y=torch.tensor([[count / 2]]),
        )

    graphs = [molecule(1, 0), molecule(8, 16), molecule(2, 0), molecule(2, 1)]
    one_by_one = Batch.from_data_list([Coarsen(ratio=0.25)(each) for each in graphs])
    for small in (one_by_one, Coarsen(ratio=0.25)(Batch.from_data_list(graphs))):
        assert small.y.flatten().tolist() == [0.5, 4, 1, 1] and small.batch.bincount().tolist() == [
            1,
            2,
            2,
            1,
        ]
        assert len(small.z) == small.num_nodes and len(small.bond) == small.num_edges


@pytest.mark.parametrize("connected", [True, False])
def test_flushed_subnormal_numbers_change_nothing(connected):
    data = Batch.from_data_list([ring(40), ring(41)])
    data = Data(x=torch.eye(3)[torch.arange(81) // 4 % 2], edge_index=data.edge_index)
    expected = Coarsen(ratio=0.5, connected=connected)(data).assignment
    torch.set_flush_denormal(True)
    try:
        assert torch.equal(Coarsen(ratio=0.5, connected=connected)(data).assignment, expected)
    finally:
        torch.set_flush_denormal(False)


def test_gradients_pass_through_pooling_unpooling_and_the_transform():
    assignment = torch.tensor([0, 1, 0, 2, 1])
    x = torch.randn(5, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(0), requires_grad=True)
    for reduce in ("mean", "sum", "max"):
        assert torch.autograd.gradcheck(
            lambda x, reduce=reduce: unpool(pool(x, assignment, reduce), assignment), x
        )
    data = communities(30)
    data.x.requires_grad_()
    data.edge_weight = torch.ones(data.num_edges, requires_grad=True)
    small = Coarsen(size=4, condense=False)(data)
    (small.x.sum() + small.edge_weight.sum()).backward()
    assert torch.allclose(data.x.grad[:, 0], 1 / small.assignment.bincount()[small.assignment])
    assert (data.edge_weight.grad == 1).all()
    data.x.grad = None
    Coarsen(size=4)(data).x.sum().backward()
    assert (data.x.grad > 0).all()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_the_type_is_kept_and_long_sums_stay_right(dtype):
    data = communities()
    data.x = (data.x + 3).to(dtype)
    assert Coarsen(size=3)(data).x.dtype == dtype
    small = Coarsen(size=1, condense=False)(data)
    assert small.x.dtype == small.edge_weight.dtype == unpool(small.x, small.assignment).dtype == dtype
    assert torch.allclose(small.x.double(), data.x.double().mean(0), rtol=0.01)
    assert float(small.edge_weight) == pytest.approx(data.num_edges, rel=0.01)


def test_a_batch_is_reduced_graph_by_graph():
    graphs = [communities(count, count) for count in (30, 12, 60)]
    graphs.append(Data(x=torch.ones(1, 8), edge_index=torch.empty(2, 0, dtype=torch.long)))
    for index, graph in enumerate(graphs):
        graph.y, graph.train_mask, graph.title = torch.tensor([index]), None, f"graph {index}"
    batch, transform = Batch.from_data_list(graphs), Coarsen(ratio=0.25)
    small = transform(batch)
    assert small.batch.bincount().tolist() == [8, 3, 15, 1] and small.y.tolist() == [0, 1, 2, 3]
    assert torch.equal(small.batch[small.assignment], batch.batch) and small.title == batch.title
    assert torch.allclose(pool(batch.x, small.assignment), small.x)
    for graph, part in zip(graphs, small.to_data_list(), strict=True):
        groups = torch.nn.functional.one_hot(part.assignment).float()
        full = to_dense_adj(graph.edge_index, max_num_nodes=graph.num_nodes)[0]
        reduced = to_dense_adj(part.edge_index, edge_attr=part.edge_weight, max_num_nodes=part.num_nodes)[0]
        assert torch.equal(reduced, groups.T @ full @ groups) and torch.equal(part.y, graph.y)


def test_a_batch_with_classes_gives_each_graph_what_it_gets_alone():
    graphs = [communities(count, count) for count in (45, 60)]
    small = Coarsen(ratio=0.2)(Batch.from_data_list(graphs))
    for graph, part in zip(graphs, small.to_data_list(), strict=True):
        alone = Coarsen(ratio=0.2)(graph)
        assert all(torch.allclose(alone[key], part[key]) for key in ("x", "y", "edge_index", "assignment"))


def test_sparse_features_give_what_dense_ones_do():
    data = communities(60)
    dense = Coarsen(size=6)(data)
    data.x = data.x.to_sparse()
    small = Coarsen(size=6)(data)
    assert small.x.is_sparse and torch.allclose(small.x.to_dense(), dense.x, atol=1e-6)


def test_a_graph_without_features_or_with_real_targets_is_reduced_too():
    data = communities(60)
    small = Coarsen(size=5, reductions={"y": "mean"})(
        Data(edge_index=data.edge_index, y=data.x[:, :2], num_nodes=60)
    )
    assert small.x is None and torch.allclose(small.y, pool(data.x[:, :2], small.assignment))


def test_a_dataset_stores_the_small_graphs(tmp_path):
    class Stored(InMemoryDataset):
        processed_file_names = "graphs.pt"

        def process(self):
            self.save([self.pre_transform(communities(count)) for count in (30, 60)], self.processed_paths[0])

    dataset = Stored(tmp_path, pre_transform=Coarsen(size=4), log=False)
    torch.load(dataset.processed_paths[0], weights_only=True)
    dataset.load(dataset.processed_paths[0])
    assert [(each.num_nodes, len(each.assignment)) for each in dataset] == [(4, 30), (4, 60)]


@pytest.mark.parametrize(
    "changes, words",
    [
        ({"train_mask": torch.ones(30, 2, dtype=torch.bool)}, "several splits"),
        ({"train_mask": torch.arange(30)}, "true or false"),
        ({"edge_weight": torch.ones(3)}, "one number for each"),
        ({"x": torch.full((30, 2), torch.nan)}, "NaN"),
        ({"edge_index": torch.tensor([[0], [30]])}, "outside 0 to 29"),
        ({"batch": torch.arange(30) // 15}, "no edge between"),
    ],
)
def test_bad_graphs_are_named(changes, words):
    with pytest.raises(cg.InputError, match=words):
        Coarsen(size=3)(communities(30).update(changes))


def test_other_inputs_are_refused():
    with pytest.raises(cg.InputError, match="homogeneous"):
        Coarsen(size=3)(HeteroData())
    with pytest.raises(cg.InputError, match="does not offset"):
        Coarsen(size=3)(Batch.from_data_list([ring(8, y=torch.arange(8), train_idx=torch.arange(2))] * 2))
    for options in (
        {"ratio": 2},
        {"size": [3, 9]},
        {"ratio": 0.5, "size": 3},
        {"reductions": {"x": "median"}},
    ):
        with pytest.raises(cg.ConfigError):
            Coarsen(**options)
    with pytest.raises(cg.InputError, match="coarsegrain-pyg"):
        cg.coarsen(torch.eye(4), size=2)
    with pytest.raises(cg.InputError, match="2 rows"):
        unpool(torch.ones(3), torch.tensor([0, 1, 1]))


def test_finding_the_plugins_does_not_import_torch():
    script = "import sys, coarsegrain.core.registry as r; r.registry(); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_the_readme_runs():
    torch.manual_seed(0)
    names = {}
    text = (Path(__file__).parents[1] / "README.md").read_text("utf-8")
    for block in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(block, names)
    assert (names["predicted"] == names["data"].y).float().mean() > 0.6
