import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import coarsegrain as cg

torch = pytest.importorskip("torch")
pytest.importorskip("torch_geometric")

from coarsegrain_pyg import Coarsen, pool, unpool  # noqa: E402
from torch_geometric.data import Batch, Data, HeteroData, InMemoryDataset  # noqa: E402
from torch_geometric.nn import GCN  # noqa: E402
from torch_geometric.utils import to_dense_adj, to_undirected  # noqa: E402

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
    assert torch.equal(*(Coarsen(size=40)(each).assignment for each in (data, other)))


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
    small = Coarsen(size=4)(data)
    (small.x.sum() + small.edge_weight.sum()).backward()
    assert torch.allclose(data.x.grad[:, 0], 1 / small.assignment.bincount()[small.assignment])
    assert (data.edge_weight.grad == 1).all()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_the_type_is_kept_and_long_sums_stay_right(dtype):
    data = communities()
    data.x = (data.x + 3).to(dtype)
    small = Coarsen(size=1)(data)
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
    for graph, part in zip(graphs[:3], small.to_data_list(), strict=False):
        alone = transform(graph)
        assert all(
            torch.equal(alone[key], part[key]) for key in ("x", "edge_index", "edge_weight", "assignment")
        )


def test_sparse_features_give_what_dense_ones_do():
    data = communities(60)
    dense = Coarsen(size=6)(data)
    data.x = data.x.to_sparse()
    small = Coarsen(size=6)(data)
    assert small.x.is_sparse and torch.allclose(small.x.to_dense(), dense.x, atol=1e-6)


def test_a_graph_without_features_or_with_real_targets_is_reduced_too():
    data = communities(60)
    small = Coarsen(size=5)(Data(edge_index=data.edge_index, y=data.x[:, :2], num_nodes=60))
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
    exec(
        re.search(
            r"```python\n(.*?)```", (Path(__file__).parents[1] / "README.md").read_text("utf-8"), re.DOTALL
        )[1],
        names,
    )
    assert (names["predicted"] == names["data"].y).float().mean() > 0.6
