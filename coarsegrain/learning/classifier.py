"""A class for every node, from features and the labels of a few.

The model is ridge regression on features smoothed by personalised PageRank (as in APPNP: Gasteiger,
Bojchevski and Günnemann 2019). Ridge gives its leave-one-out predictions in closed form, so every setting is
chosen on the known labels without setting any aside.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain.learning.propagation import smooth
from coarsegrain.linalg.algebra import indicator
from coarsegrain.linalg.chunks import each, summed

DEPTHS = (0, 1, 2, 4, 8, 16)
PENALTIES = (1e-5, 1e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3)
"""In units of the features' total variance."""
_SHARPNESS = np.geomspace(1, 16, 9)
_MOST_SCORES = 1 << 15
_LEAST_DEPTH_TRIED, _NOTABLE_GAIN = 2, 0.002


@dataclass(frozen=True)
class Settings:
    depth: int
    """Steps of PageRank smoothing; 0 where neighbours say nothing about a node's class."""
    unit_rows: bool
    """Each node's features are scaled to length 1."""
    penalty: float
    loss: float
    """The leave-one-out cross-entropy, by which they were chosen."""
    accuracy: float
    """The leave-one-out accuracy."""


def predict_classes(
    step: sp.csr_array, features: np.ndarray, labels: np.ndarray, seed: int
) -> tuple[np.ndarray, Settings]:
    """(n,) classes, for centred features (n, d) and labels 0..c-1, or -1 where unknown. Known labels stay."""
    known = np.flatnonzero(labels >= 0)
    priors = np.log(np.bincount(labels[known]) / len(known))
    tested = np.random.default_rng(seed).permutation(known)[: max(_MOST_SCORES // len(priors), 256)]
    smoothed, trials = features.copy(), list[Settings]()
    for before, depth in zip((0, *DEPTHS), DEPTHS, strict=False):
        smooth(step, smoothed, depth - before, features)
        least = min((each.loss for each in trials), default=np.inf)
        for unit_rows in (True, False):
            model = _Ridge(smoothed, unit_rows, known, labels)
            trials += [
                Settings(depth, unit_rows, each, *model.left_out(tested, each, priors)) for each in PENALTIES
            ]
        best = min(trials, key=lambda each: each.loss)
        if depth >= _LEAST_DEPTH_TRIED and best.loss > least - _NOTABLE_GAIN:
            break
    if best.depth != depth:
        smoothed[:] = features
        smooth(step, smoothed, best.depth, features)
    predicted = _Ridge(smoothed, best.unit_rows, known, labels).predict(best.penalty, tested, priors)
    # One round of self-training: the unlabelled nodes show where each class really lies.
    model = _Ridge(smoothed, best.unit_rows, np.arange(len(labels)), np.where(labels < 0, predicted, labels))
    return np.where(labels < 0, model.predict(best.penalty / 4, tested, priors), labels), best


class _Ridge:
    """Regression of class indicators on the `nodes`' features, with each class weighing the same."""

    def __init__(self, features: np.ndarray, unit_rows: bool, nodes: np.ndarray, labels: np.ndarray) -> None:
        self.features, self.unit_rows, self.labels = features, unit_rows, labels
        counts = np.bincount(labels[nodes])
        self.weights = 1 / (counts * len(counts))

        def moments(span: slice) -> np.ndarray:
            rows, classes = self._rows(nodes[span]), labels[nodes[span]]
            weighted = rows * self.weights[classes, None]
            return np.r_[indicator(classes, len(counts)).T @ weighted, rows.T @ weighted]

        sums, gram = np.split(summed(moments, len(nodes)), [len(counts)])
        self.mean = sums.sum(axis=0)
        self.variances, self.axes = np.linalg.eigh(gram - np.outer(self.mean, self.mean))
        self.variances = np.maximum(self.variances, 0)
        self.covariances = self.axes.T @ (sums - self.mean / len(counts)).T

    def _rows(self, nodes: Any) -> np.ndarray:
        rows = self.features[nodes].astype(float)
        if self.unit_rows:
            rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30)
        return rows

    def _inverse(self, penalty: float) -> np.ndarray:
        return 1 / (self.variances + (penalty * self.variances.sum() or 1.0))

    def _held_out_scores(self, nodes: np.ndarray, penalty: float) -> np.ndarray:
        """(k, c): what the fit without a node gives for it, (ŷ − h y) / (1 − h) at leverage h."""
        rows, inverse, classes = (
            (self._rows(nodes) - self.mean) @ self.axes,
            self._inverse(penalty),
            self.labels[nodes],
        )
        weights = self.weights[classes, None]
        leverages = weights * (1 + rows**2 @ inverse)[:, None]
        targets = (classes[:, None] == np.arange(len(self.weights))) - 1 / len(self.weights)
        scores = ((rows * inverse) @ self.covariances - leverages * targets) / np.maximum(
            1 - leverages, 1e-12
        )
        # Without the node its class weighs less, which lowers the intercept; `predict` has no such tilt.
        return scores + targets * weights / np.maximum(1 - weights, 1e-12)

    def _calibrated(self, scores: np.ndarray, nodes: np.ndarray, priors: np.ndarray) -> tuple[float, float]:
        """The least cross-entropy of softmax(factor · scores + priors), and its factor."""
        from scipy.special import logsumexp  # slow to import

        factors = _SHARPNESS / 2 / (scores.std() or 1.0)
        logits = factors[:, None, None] * scores + priors
        losses = (logsumexp(logits, axis=2) - logits[:, np.arange(len(nodes)), self.labels[nodes]]).mean(
            axis=1
        )
        return float(losses.min()), float(factors[losses.argmin()])

    def left_out(self, nodes: np.ndarray, penalty: float, priors: np.ndarray) -> tuple[float, float]:
        """The leave-one-out cross-entropy and accuracy on some of the nodes that it was fitted to."""
        scores = self._held_out_scores(nodes, penalty)
        loss, factor = self._calibrated(scores, nodes, priors)
        return loss, float(((factor * scores + priors).argmax(axis=1) == self.labels[nodes]).mean())

    def predict(self, penalty: float, tested: np.ndarray, priors: np.ndarray) -> np.ndarray:
        """(n,) the likeliest class of every node."""
        factor = self._calibrated(self._held_out_scores(tested, penalty), tested, priors)[1]
        coefficients = factor * (self.axes * self._inverse(penalty)) @ self.covariances
        classes = np.empty(len(self.labels), np.int64)

        def choose(rows: slice) -> None:
            classes[rows] = ((self._rows(rows) - self.mean) @ coefficients + priors).argmax(axis=1)

        each(choose, len(classes), 2048)
        return classes
