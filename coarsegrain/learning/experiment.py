"""Does a model learn as much from the groups as from the nodes?

One linear model is trained twice: on the nodes, and on the groups' mean rows with their majority classes.
Both are then applied to the nodes. The model is linear discriminant analysis with a shrunk covariance
(Friedman 1989), which has a closed form and, unlike a regression on indicators, masks no class.

Few true labels are known, and the groups were built from those. So a prediction is scored by the probability
that the classifier gives it. The mean of these scores is the accuracy to be expected, as far as those
probabilities are right. The share of nodes on which the two models differ needs no such trust: whatever the
true labels are, their accuracies differ by no more than that.

Without any labels, the classes are a few broad clusters of the nodes. They stand for the cell types, or other
kinds, that a user will look for among the groups.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from coarsegrain.cluster.kmeans import kmeans
from coarsegrain.cluster.points.canonical import distinct_points
from coarsegrain.learning.classifier import Classes
from coarsegrain.learning.ridge import softmax
from coarsegrain.linalg.algebra import indicator

SAMPLE = 16_384
"""The most nodes that models are trained and compared on. A share of 2% is then measured to a tenth of a
point. With a tenth as many, chance would decide grades; with all, a large run would wait for its test."""
MOST_CHANCES = 1 << 22
"""Bounds the sample times the classes, and so the memory, where there are thousands of classes."""
SHRINKAGE = 0.01
"""Added to the covariance's diagonal, as a share of the nodes' total variance. With none, a few groups give a
singular covariance; with much more, both models only compare class means, which any pure groups keep."""
MOST_CLUSTERS = 10
"""The clusters stand for broad kinds of node. Many more would cut through those, and test chance borders."""
GROUPS_PER_CLUSTER = 5
"""Without labels there is a cluster for this many groups, and at most `MOST_CLUSTERS`. With about as many
clusters as groups, the test would only ask whether two runs of k-means agree."""
CLUSTERED = 4096
"""The most nodes that those clusters are found on. Ten centres need no more, and far fewer would miss a rare
kind."""


@dataclass(frozen=True, eq=False)
class Comparison:
    """The two models on a sample of the nodes. Arrays have an entry for each class."""

    shares: np.ndarray
    """The expected share of the nodes that are of the class."""
    found_from_nodes: np.ndarray
    """The expected share of those that the model trained on the nodes finds."""
    found_from_groups: np.ndarray
    disagreement: float
    """The share of the nodes for which the two predict different classes."""


def sampled_nodes(count: int, classes: int, seed: int) -> np.ndarray:
    """Sorted indices of the nodes, out of `count`, that the experiment uses."""
    size = min(count, SAMPLE, max(MOST_CHANCES // classes, 1))
    return np.sort(np.random.default_rng(seed).choice(count, size, replace=False))


def broad_clusters(rows: np.ndarray, groups: int, seed: int) -> Classes:
    """Classes for nodes (n, d) without labels, to test this many groups on.

    They are the clusters of k-means, with the probabilities of a mixture of equal, round Gaussians. So a
    node counts for little on a border that merely cuts one dense cloud in two.

    Args:
        rows: (n, d) what a model sees of each node.
        groups: The number of groups to be tested, which sets the number of clusters.
        seed: For the sample and for k-means.

    Returns:
        Each node's cluster (n,), a sample of s nodes, and their probabilities (s, c).
    """
    sample = sampled_nodes(len(rows), MOST_CLUSTERS, seed)
    chosen = rows[np.random.default_rng(seed).permutation(sample)[:CLUSTERED]].astype(float)
    points, _ = distinct_points(chosen, np.ones(len(chosen)))
    count = min(max(groups // GROUPS_PER_CLUSTER, 2), MOST_CLUSTERS, len(points.weights))
    clusters = kmeans(points, count, seed + 1, starts=1)  # another seed than the groups', to be independent
    centres = points.centres(clusters)
    variance = points.distortion(clusters) / rows.shape[1]

    nearness = rows @ centres.T.astype(rows.dtype) - (centres**2).sum(axis=1) / 2
    spread = max(variance, 1e-12 * np.abs(nearness).max(), 1e-300)
    return Classes(nearness.argmax(axis=1), sample, softmax(nearness[sample] / spread))


def compare(rows: np.ndarray, classes: Classes, groups: np.ndarray, means: np.ndarray) -> Comparison:
    """Train on the nodes and on the groups, and apply both models to the sampled nodes.

    Args:
        rows: (n, d) what the model sees of each node.
        groups: (n,) integers 0..m-1.
        means: (m, d) what it sees of each group.
    """
    tested, count = rows[classes.sample].astype(float), classes.chances.shape[1]
    penalty = SHRINKAGE * tested.var(axis=0).sum() or 1.0
    from_nodes = _discriminant(tested, classes.labels[classes.sample], penalty, tested)
    from_groups = _discriminant(means, majorities(groups, classes.labels), penalty, tested)

    totals = classes.chances.sum(axis=0)

    def found(predicted: np.ndarray) -> np.ndarray:
        hits = np.bincount(predicted, classes.chances[np.arange(len(predicted)), predicted], count)
        return hits / np.maximum(totals, 1e-300)

    disagreement = float((from_nodes != from_groups).mean())
    return Comparison(totals / len(tested), found(from_nodes), found(from_groups), disagreement)


def majorities(groups: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(m,) the most frequent of the `labels` (n,) in each of the `groups` (n,), or 0 in an empty one."""
    votes = sp.csr_array((np.ones(len(labels)), (groups, labels))).tocoo()
    order = np.lexsort((-votes.data, votes.row))
    present, firsts = np.unique(votes.row[order], return_index=True)
    winners = np.zeros(votes.shape[0], np.int64)
    winners[present] = votes.col[order[firsts]]
    return winners


def _discriminant(rows: np.ndarray, labels: np.ndarray, penalty: float, tested: np.ndarray) -> np.ndarray:
    """The classes of the rows `tested`, by the class mean that is nearest under the pooled covariance."""
    present, labels = np.unique(labels, return_inverse=True)
    origin = rows.mean(axis=0)
    centres = indicator(labels).T @ (rows - origin) / np.bincount(labels)[:, None]
    offsets = rows - origin - centres[labels]
    covariance = offsets.T @ offsets / len(rows) + penalty * np.eye(rows.shape[1])
    directions = np.linalg.solve(covariance, centres.T)
    scores = (tested - origin) @ directions - np.einsum("ij,ji->i", centres, directions) / 2
    return present[scores.argmax(axis=1)]
