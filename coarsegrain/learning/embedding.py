"""The points that the nodes are grouped by.

Without labels a node is its row of Â^hops X, and k-means then finds the groups whose means lose least of it.

With labels the groups are to be a training set, which asks for three changes.

- No group may mix two predicted classes, so the classes become further coordinates, far apart.
- A row's length mostly says how many links its node has, and a classifier needs its direction. So rows are
  scaled to length 1; otherwise most groups would go to the few hubs.
- A network learns a class the better, the more of its training set the class has, and under weight decay it
  gives up a class that has only a few groups. So each class is stretched until its share of the variance is
  its share of the known labels. That is about its share of the groups then, as in a training set of
  nodes.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from coarsegrain.learning.classifier import Classes, Settings, predict_classes
from coarsegrain.learning.experiment import sampled_nodes
from coarsegrain.learning.propagation import condensed, convolution, prominent, propagate
from coarsegrain.linalg.algebra import indicator, scaled
from coarsegrain.linalg.chunks import each, summed

ROUNDING = 1e-5
"""The least variance that a class's directions count as having. Below it, the errors of single precision
would be stretched into differences, and a class of equal nodes would get groups for them."""


@dataclass(frozen=True, eq=False)
class Embedding:
    """The propagated features of n nodes."""

    rows: np.ndarray
    """(n, d) Â^hops X in single precision, up to a shift and a scale; or its principal components."""
    weights: np.ndarray
    """(n,) the nodes' weights."""
    width: int
    """How many leading columns the groups follow."""
    known: np.ndarray | None = None
    """(n,) the labels that were given, as 0..c-1, and -1 where unknown."""
    classes: Classes | None = None
    """The predicted classes, if labels were given."""
    classifier: Settings | None = None

    def points(self) -> np.ndarray:
        """(n, k) the coordinates to cluster."""
        leading = self.rows[:, : self.width]
        if self.classes is None or self.known is None:
            return np.ascontiguousarray(leading)
        return _for_training(leading, self.weights, self.classes.labels, self.known)

    def means(self, groups: np.ndarray) -> np.ndarray:
        """(m, d) the weighted mean row of each of the `groups` (n,)."""
        shares = scaled(indicator(groups), self.weights / np.bincount(groups, self.weights)[groups])
        return (shares.T.astype(self.rows.dtype) @ self.rows).astype(float)

    def unexplained(self, groups: np.ndarray) -> float:
        """The share of the leading columns' variance that lies within the `groups` (n,)."""
        whole = self._scatter(np.zeros_like(groups))
        return min(self._scatter(groups) / whole, 1.0) if whole else 0.0

    def _scatter(self, groups: np.ndarray) -> float:
        """The weighted sum of the squared distances from each node to its group's mean."""
        means = self.means(groups)[:, : self.width]

        def part(nodes: slice) -> float:
            offsets = self.rows[nodes, : self.width] - means[groups[nodes]]
            return self.weights[nodes] @ np.einsum("ij,ij->i", offsets, offsets)

        return float(summed(part, len(groups)))


def embedded(
    links: sp.csr_array,
    features: np.ndarray | sp.csr_array,
    weights: np.ndarray,
    known: np.ndarray | None,
    hops: int,
    most: int,
    trim: bool,
    seed: int,
) -> Embedding:
    """Propagate the features, and predict the classes if some are known.

    Args:
        links: (n, n) real, symmetric weights.
        features: (n, d).
        weights: (n,).
        known: (n,) the classes 0..c-1, and -1 where unknown; or None.
        most: More features than this are reduced to as many principal components.
        trim: If they are reduced, let the groups follow only the components that stand out.
    """
    step = convolution(links)
    rows, mean = condensed(features, step, hops, most, seed)
    classes = classifier = None
    if known is not None:
        sample = sampled_nodes(len(rows), int(known.max()) + 1, seed)
        classes, classifier = predict_classes(step, rows, known, sample, seed)
    propagate(step, rows, mean, hops)
    width = prominent(rows) if trim and features.shape[1] > most else rows.shape[1]
    return Embedding(rows, weights, width, known, classes, classifier)


def _for_training(
    rows: np.ndarray, weights: np.ndarray, classes: np.ndarray, known: np.ndarray
) -> np.ndarray:
    """(n, d + b) each row's direction, stretched by its class, and the b binary digits of its class."""
    width, digits = rows.shape[1], int(classes.max()).bit_length()
    points = np.empty((len(rows), width + digits), np.float32)
    directions = points[:, :width]
    np.subtract(rows, rows.mean(axis=0, dtype=float).astype(np.float32), out=directions)
    directions /= np.maximum(np.sqrt(np.einsum("ij,ij->i", directions, directions)), 1e-30)[:, None]

    # A class gets groups by its scatter: the weighted sum of its squared distances from its mean.
    shares = weights / weights.sum()
    masses = np.bincount(classes, shares)
    means = scaled(indicator(classes), shares / masses[classes]).T.astype(np.float32) @ directions
    scatters = masses * np.maximum(1 - np.einsum("ij,ij->i", means, means), ROUNDING)
    stretches = np.sqrt(np.bincount(known[known >= 0]) / (known >= 0).sum() / scatters)

    def stretch(nodes: slice) -> None:
        directions[nodes] = (directions[nodes] - means[classes[nodes]]) * stretches[classes[nodes], None]

    each(stretch, len(rows))
    # The scatters now add up to 1 at most, so to misplace one node costs more than to merge all the others.
    points[:, width:] = (classes[:, None] >> np.arange(digits)) & 1
    points[:, width:] *= 2 * np.sqrt(len(rows))
    return points
