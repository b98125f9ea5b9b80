"""Graphs with features: the speed and memory of a run, and how well a network learns from its result."""

import sys
import zipfile
from functools import partial

import numpy as np
import scipy.sparse as sp

import coarsegrain as cg
from coarsegrain.learning.propagation import convolution
from coarsegrain.linalg.algebra import indicator
from tests.benchmarks.harness import timed, whole_process
from tests.graphs import DATA, attributed

EPOCHS = 200
_METACELLS = """
import sys, time, numpy as np, coarsegrain as cg
from tests.benchmarks.bench_features import cells
data, start = cells(10**6, int(sys.argv[1])), time.perf_counter()
result = cg.coarsen(data, size=13_000, load={"features": "X_pca"}, constraints={"min_size": 15})
seconds = time.perf_counter() - start
print(result.size, np.bincount(result.labels).min(), seconds, result.report["verdict"]["grade"])
"""
_LARGE = """
import sys, numpy as np, coarsegrain as cg
from tests.graphs import attributed
links, features, classes = attributed(10**6, 128, 40, signal=0.5, seed=int(sys.argv[1]))
labels = np.where(np.arange(10**6) < 4000, classes, -1) if sys.argv[2] == "labels" else None
geometry = {"method": "features", "labels": labels}
result = cg.coarsen(links, ratio=0.01, load={"features": features}, geometry=geometry)
print(result.size, sum(result.report["seconds"].values()))
"""


def _inertia(points, labels):
    centres = (indicator(labels).T @ points) / np.maximum(np.bincount(labels), 1)[:, None]
    return ((points - centres[labels]) ** 2).sum()


def speed(seed):
    """10⁵ nodes with 128 features to 1,000 groups, beside scikit-learn's KMeans on Â²X (two minutes)."""
    from sklearn.cluster import KMeans

    for classes, signal in ((40, 0.5), (3000, 1.0)):
        links, features, _ = attributed(10**5, 128, classes, signal=signal, seed=seed)
        ours, result = timed(lambda: cg.coarsen(links, ratio=0.01, load={"features": features}), 2, 60)  # noqa: B023
        step = convolution(links)
        points = step @ (step @ features)
        theirs, labels = timed(lambda: KMeans(1000, random_state=seed).fit_predict(points), 1)  # noqa: B023
        yield {
            "planted classes": classes,
            "whole run, s": ours,
            "KMeans, s": theirs,
            "speed-up": theirs / ours,
            "inertia, % above KMeans": 100 * (_inertia(points, result.labels) / _inertia(points, labels) - 1),
        }


def memory(seed):
    """10⁶ nodes with 128 features to 10⁴ groups; the peak includes the input (about three minutes)."""
    for given in ("none", "labels"):
        _, gigabytes, output = whole_process([sys.executable, "-c", _LARGE, seed, given])
        groups, seconds = output.split()
        yield {
            "labels": 4000 * (given == "labels"),
            "groups": int(groups),
            "s": float(seconds),
            "peak GB": gigabytes,
        }


def scaling(seed):
    """The time of a run at ratio 0.1, for 10 times the nodes (about two minutes)."""
    for width in (16, 128):
        before = None
        for count in (10**4, 10**5, 10**6):
            links, features, _ = attributed(count, width, 40, signal=0.5, seed=seed)
            seconds, _ = timed(partial(cg.coarsen, links, ratio=0.1, load={"features": features}))
            yield {"features": width, "nodes": count, "s": seconds, "growth": before and seconds / before}
            before = seconds


def cells(count, seed):
    """An AnnData object of 30 types of very unequal size, each a cloud of 8 dimensions within 50.

    Each cell links to 15 of its type that are near along the cloud's first axes.
    """
    import anndata

    rng = np.random.default_rng(seed)
    kinds = np.sort(rng.choice(30, count, p=(shares := 1 / np.arange(1, 31) ** 1.5) / shares.sum()))
    states = rng.standard_normal((count, 8), np.float32)
    states = states[np.lexsort((states[:, 2], states[:, 1] // 0.25, states[:, 0] // 0.25, kinds))]
    points = rng.standard_normal((count, 50), np.float32)
    for kind in range(30):
        axes = rng.standard_normal((8, 50)) / np.arange(1, 9)[:, None]
        points[kinds == kind] += 2 * rng.standard_normal(50) + states[kinds == kind] @ axes
    tails = np.repeat(np.arange(count, dtype=np.int32), 15)
    heads = (tails + rng.integers(1, 100, len(tails), np.int32)) % count
    same, places = kinds[tails] == kinds[heads], rng.permutation(count).astype(np.int32)
    ends = places[tails[same]], places[heads[same]]
    links = sp.csr_matrix((rng.random(same.sum(), np.float32), ends), (count, count))
    order = np.argsort(places)
    return anndata.AnnData(
        obs={"kind": kinds[order]}, obsm={"X_pca": points[order]}, obsp={"connectivities": links + links.T}
    )


def metacells(seed):
    """10⁶ cells to 13,000 metacells of 15 cells or more; the peak includes the input (about a minute)."""
    _, gigabytes, output = whole_process([sys.executable, "-c", _METACELLS, seed])
    groups, smallest, seconds, grade = output.split()
    yield {"groups": groups, "smallest": smallest, "s": float(seconds), "peak GB": gigabytes, "grade": grade}


def proteins(seed):
    """The 975 graphs of PROTEINS as one batch through the PyG transform (needs torch and the data)."""
    import torch
    from coarsegrain_pyg import Coarsen
    from torch_geometric.data import Batch, Data

    with zipfile.ZipFile(DATA / "features/PROTEINS.zip") as archive:
        edges, owners, kinds = (
            torch.tensor(np.loadtxt(archive.open(f"PROTEINS/PROTEINS_{name}.txt"), int, delimiter=","))
            for name in ("A", "graph_indicator", "node_labels")
        )
    whole = Data(x=torch.eye(3)[kinds], edge_index=edges.T - 1)
    batch = Batch.from_data_list([whole.subgraph(owners == each) for each in owners.unique()])
    for ratio in (0.5, 0.25, 0.1):
        seconds, small = timed(partial(Coarsen(ratio=ratio, seed=seed), batch))
        tails, heads = batch.edge_index.numpy()
        groups = small.assignment.numpy()
        inner = groups[tails] == groups[heads]
        links = sp.coo_array((np.ones(inner.sum()), (tails[inner], heads[inner])), (len(groups),) * 2)
        yield {
            "ratio": ratio,
            "ms a graph": 1000 * seconds / batch.num_graphs,
            "groups": small.num_nodes,
            "connected pieces": int(sp.csgraph.connected_components(links, directed=False)[0]),
        }


def labelled_graph(name):
    """A `Data` with features of unit length and the three masks."""
    import torch
    from torch_geometric.data import Data

    stored = np.load(DATA / f"features/{name}.npz")
    links, words = (
        sp.csr_array(
            tuple(stored[f"{key}_{part}"] for part in ("data", "indices", "indptr")), stored[f"{key}_shape"]
        )
        for key in ("adj", "attr")
    )
    masks = {
        f"{mask}_mask": torch.tensor(np.isin(np.arange(links.shape[0]), stored[key]))
        for mask, key in (("train", "train"), ("val", "validation"), ("test", "test"))
    }
    return Data(
        x=torch.nn.functional.normalize(torch.tensor(words.toarray()).float()),
        edge_index=torch.tensor(np.array(links.nonzero())).long(),
        y=torch.tensor(stored["labels"]).long(),
        **masks,
    )


def gcn_accuracy(training, full, seed, validate):
    """The test accuracy on `full` of the GCN in the plugin's README, trained on `training`.

    The README takes the last epoch. With `validate`, the best of every twentieth is taken instead.
    """
    import torch
    from torch_geometric.nn import GCN
    from torch_geometric.nn.conv.gcn_conv import gcn_norm

    def convolution_of(data):  # once and as a sparse matrix, which is several times faster
        edges, weights = gcn_norm(data.edge_index, data.edge_weight, data.num_nodes)
        return torch.sparse_coo_tensor(edges.flip(0), weights, (data.num_nodes,) * 2).to_sparse_csr()

    torch.manual_seed(seed)
    model = GCN(full.num_features, 64, 2, int(full.y.max()) + 1, dropout=0.5, normalize=False)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
    own, whole, trials = convolution_of(training), convolution_of(full), []
    for epoch in range(1, EPOCHS + 1):
        optimiser.zero_grad()
        scores = model.train()(training.x, own)[training.train_mask]
        torch.nn.functional.cross_entropy(scores, training.y[training.train_mask]).backward()
        optimiser.step()
        if epoch == EPOCHS or (validate and epoch % 20 == 0):
            with torch.no_grad():
                right = (model.eval()(full.x, whole).argmax(dim=1) == full.y).float()
            trials.append((float(right[full.val_mask].mean()), float(right[full.test_mask].mean())))
    return 100 * max(trials, key=lambda trial: trial[0])[1]


def reference_accuracy(data, ratio, seed):
    """That of a GCN trained on a random subgraph, which takes the training nodes first. 1 is the whole."""
    import torch

    order = torch.randperm(data.num_nodes, generator=torch.Generator().manual_seed(seed))
    order = order[(~data.train_mask[order]).argsort(stable=True)]
    part = data.subgraph(order[: round(ratio * data.num_nodes)].sort().values)
    return gcn_accuracy(part, data, seed, validate=True)


def accuracy(seed):
    """A GCN's test accuracy in per cent, over three seeds (needs torch and the data; five minutes)."""
    import torch
    from coarsegrain_pyg import Coarsen, unpool

    torch.set_flush_denormal(True)  # weight decay leaves many subnormal weights, which are slow
    seeds = range(seed, seed + 3)
    for name in ("cora", "citeseer", "amazon_computers", "actor"):
        data = labelled_graph(name)
        full = np.mean([reference_accuracy(data, 1, each) for each in seeds])
        for ratio in (0.1, 0.01):
            reduced = {each: Coarsen(ratio=ratio, seed=each)(data) for each in seeds}
            linear = [unpool(small.y, small.assignment) == data.y for small in reduced.values()]
            yield {
                "graph": name,
                "ratio": ratio,
                "full graph": full,
                "groups": np.mean([gcn_accuracy(reduced[each], data, each, False) for each in seeds]),
                "random subgraph": np.mean([reference_accuracy(data, ratio, each) for each in seeds]),
                "linear classifier": 100 * float(torch.stack(linear)[:, data.test_mask].float().mean()),
                "grades": ", ".join(sorted({small.verdict.split()[0] for small in reduced.values()})),
            }
    torch.set_flush_denormal(False)


TABLES = [speed, memory, scaling, metacells, proteins, accuracy]
