"""Graphs with features: the speed and memory of a run, and how well a network learns from its result."""

import sys

import numpy as np
import scipy.sparse as sp

import coarsegrain as cg
from coarsegrain.learning.propagation import convolution
from coarsegrain.linalg.algebra import indicator
from tests.benchmarks.harness import timed, whole_process
from tests.graphs import DATA, attributed

RATIOS = (0.1, 0.03, 0.01)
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


def _gcn_accuracy(links, features, classes, split, groups, seed):
    """Train a two-layer GCN on the groups (Huang et al., KDD 2021), and test it on the full graph."""
    import torch
    from torch_geometric.nn import GCN

    def tensors(matrix, rows):
        edges = sp.coo_array(matrix)
        return (
            torch.tensor(rows).float(),
            torch.tensor(np.array(edges.coords)).long(),
            torch.tensor(edges.data).float(),
        )

    train, validation, test = split
    members, sizes = indicator(groups), np.bincount(groups)
    votes = torch.tensor(members[train].T @ np.eye(classes.max() + 1)[classes[train]])
    small = tensors(
        members.T @ links @ members + sp.diags_array(sizes * 1.0), members.T @ features / sizes[:, None]
    )
    full, known = tensors(links, features), votes.any(dim=1)
    torch.manual_seed(seed)
    model, best = GCN(features.shape[1], 64, 2, votes.shape[1], dropout=0.5), (0, 0)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
    for epoch in range(1, 101):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(model.train()(*small)[known], votes[known].argmax(dim=1)).backward()
        optimiser.step()
        if epoch % 10 == 0:
            right = model.eval()(*full).argmax(dim=1).numpy() == classes
            best = max(best, (right[validation].mean(), right[test].mean()), key=lambda each: each[0])
    return 100 * best[1]


def accuracy(seed):
    """Test accuracy of a GCN trained on the reduced graph, in per cent (needs torch and the data)."""
    for name in ("cora", "citeseer"):
        data = np.load(DATA / f"features/{name}.npz")
        links, words = (
            sp.csr_array(
                tuple(data[f"{key}_{part}"] for part in ("data", "indices", "indptr")), data[f"{key}_shape"]
            )
            for key in ("adj", "attr")
        )
        features = words.toarray() / np.maximum(sp.linalg.norm(words, axis=1), 1e-9)[:, None]
        classes, split = data["labels"], [data[key] for key in ("train", "validation", "test")]
        full = _gcn_accuracy(links, features, classes, split, np.arange(len(classes)), seed)
        for labels in (dict(zip(split[0], classes[split[0]], strict=True)), None):
            geometry = {"method": "features", "labels": labels}
            result = cg.coarsen(
                links, ratio=RATIOS, load={"features": features}, geometry=geometry, seed=seed
            )
            scores = {
                f"ratio {ratio}": _gcn_accuracy(links, features, classes, split, level.labels, seed)
                for ratio, level in zip(RATIOS, (result, *result.coarser.values()), strict=True)
            }
            given = {"graph": name, "labels": "training" if labels else "none", "full graph": full}
            yield given | scores | {"mean": np.mean(list(scores.values()))}


TABLES = [speed, memory, accuracy]
