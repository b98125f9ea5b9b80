"""Classification by ridge regression on class indicators, with leave-one-out scores in closed form.

Each class weighs the same in the fit. For a row x with leverage h, the fit without it predicts
(ŷ − h y) / (1 − h), where ŷ is the prediction of the fit with it (Allen's PRESS identity). One
eigendecomposition of the covariance therefore gives every penalty's held-out scores.

Scores become probabilities by temperature scaling (Guo, Pleiss, Sun and Weinberger 2017): softmax(factor ·
scores + log priors), with the factor that has the least cross-entropy on the held-out scores.
"""

import numpy as np

from coarsegrain.linalg.algebra import indicator
from coarsegrain.linalg.chunks import each, summed

SHARPNESS = np.geomspace(0.5, 8, 9)
"""The factors that are tried, over the scores' standard deviation. Below these every class is about as likely
as its prior; above them a few labels that happen to be separable would claim certainty."""
ROWS_AT_ONCE = 2048
"""Rows that are turned into double precision together. Many more would leave the cache."""


class Ridge:
    """The regression of the `nodes`' classes on their features.

    Args:
        features: (n, d).
        unit_rows: Scale each row to length 1 first.
        nodes: (k,) the indices of the rows to fit. Every class has at least one.
        labels: (n,) the classes 0..c-1 on the `nodes`.

    A `penalty` is in units of the features' total variance, and `log_priors` has shape (c,).
    """

    def __init__(self, features: np.ndarray, unit_rows: bool, nodes: np.ndarray, labels: np.ndarray) -> None:
        self.features, self.unit_rows, self.labels = features, unit_rows, labels
        counts = np.bincount(labels[nodes])
        self.classes = len(counts)
        self.class_weights = 1 / (counts * self.classes)

        def moments(span: slice) -> np.ndarray:
            rows, classes = self._rows(nodes[span]), labels[nodes[span]]
            weighted = rows * self.class_weights[classes, None]
            return np.r_[indicator(classes, self.classes).T @ weighted, rows.T @ weighted]

        class_sums, gram = np.split(summed(moments, len(nodes)), [self.classes])
        self.mean = class_sums.sum(axis=0)
        variances, self.axes = np.linalg.eigh(gram - np.outer(self.mean, self.mean))
        self.variances = np.maximum(variances, 0)
        self.covariances = self.axes.T @ (class_sums - self.mean / self.classes).T
        """(d, c) between each principal axis and each class's indicator."""

    def held_out_scores(self, nodes: np.ndarray, penalty: float) -> np.ndarray:
        """(k, c) for each of these fitted nodes, the scores that the fit without it gives."""
        rows = (self._rows(nodes) - self.mean) @ self.axes
        inverse, classes = self._inverse_variances(penalty), self.labels[nodes]
        weights = self.class_weights[classes, None]
        leverages = weights * (1 + rows**2 @ inverse)[:, None]
        targets = (classes[:, None] == np.arange(self.classes)) - 1 / self.classes
        fitted = (rows * inverse) @ self.covariances
        scores = (fitted - leverages * targets) / np.maximum(1 - leverages, 1e-12)
        # Without the node its class weighs less, which lowers the intercept. A prediction has no such tilt.
        return scores + targets * weights / np.maximum(1 - weights, 1e-12)

    def held_out(self, nodes: np.ndarray, penalty: float, log_priors: np.ndarray) -> tuple[float, float]:
        """The leave-one-out cross-entropy and accuracy on some of the fitted nodes."""
        scores, classes = self.held_out_scores(nodes, penalty), self.labels[nodes]
        loss, factor = _calibration(scores, classes, log_priors)
        return loss, float(((factor * scores + log_priors).argmax(axis=1) == classes).mean())

    def coefficients(self, tested: np.ndarray, penalty: float, log_priors: np.ndarray) -> np.ndarray:
        """(d, c) for `logits`, at the temperature that suits the fitted nodes `tested`."""
        factor = _calibration(self.held_out_scores(tested, penalty), self.labels[tested], log_priors)[1]
        return factor * (self.axes * self._inverse_variances(penalty)) @ self.covariances

    def logits(self, nodes: np.ndarray | slice, coefficients: np.ndarray) -> np.ndarray:
        """(k, c) the log-likelihood of each class, up to a constant in each row."""
        return (self._rows(nodes) - self.mean) @ coefficients

    def likeliest(self, coefficients: np.ndarray, log_priors: np.ndarray) -> np.ndarray:
        """(n,) the most probable class of every node."""
        classes = np.empty(len(self.labels), np.int64)

        def choose(rows: slice) -> None:
            classes[rows] = (self.logits(rows, coefficients) + log_priors).argmax(axis=1)

        each(choose, len(classes), ROWS_AT_ONCE)
        return classes

    def _rows(self, nodes: np.ndarray | slice) -> np.ndarray:
        rows = self.features[nodes].astype(float)
        if self.unit_rows:
            rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30)
        return rows

    def _inverse_variances(self, penalty: float) -> np.ndarray:
        return 1 / (self.variances + (penalty * self.variances.sum() or 1.0))


def softmax(logits: np.ndarray) -> np.ndarray:
    """Along the last axis. SciPy's own is slow to import."""
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def _calibration(scores: np.ndarray, classes: np.ndarray, log_priors: np.ndarray) -> tuple[float, float]:
    """The least cross-entropy of softmax(factor · scores + log priors), and its factor."""
    factors = SHARPNESS / (scores.std() or 1.0)
    chances = softmax(factors[:, None, None] * scores + log_priors)[:, np.arange(len(classes)), classes]
    losses = -np.log(np.maximum(chances, 1e-300)).mean(axis=1)
    return float(losses.min()), float(factors[losses.argmin()])
