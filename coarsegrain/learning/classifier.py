"""A class for every node, from the features and the labels of a few: semi-supervised node classification.

The model is ridge regression (`ridge.py`) on features that are smoothed by personalised PageRank, as in APPNP
(Gasteiger, Bojchevski and Günnemann 2019). Its leave-one-out predictions come in closed form, so the depth of
the smoothing and the penalty are chosen on the known labels without setting any aside.

Two steps then use the nodes without labels.

- Labels are often gathered in equal numbers from classes of very unequal size. So the classes' shares are
  estimated again, as the mean of the predicted probabilities. This is one step of the EM method of Saerens,
  Latinne and Decaestecker (2002). More steps would amplify any error in the probabilities.
- The model is fitted once more to its own predictions (self-training), which shows where each class lies.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from coarsegrain.learning.propagation import smooth
from coarsegrain.learning.ridge import Ridge, softmax

DEPTHS = (0, 1, 2, 4, 8, 16)
"""Steps of smoothing that are tried. After 16, under a fifth of a PageRank walk is still under way."""
PENALTIES = (1e-5, 1e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3)
"""In units of the features' total variance: from nearly least squares to nearly the nearest class mean."""
MOST_SCORES = 1 << 15
"""Bounds the labels times the classes on which settings are compared, and so the time that each takes."""
FEWEST_TESTED = 256
"""Settings are compared on this many labels, or on more while labels times classes stay under `MOST_SCORES`.
With far fewer the choice is noise; with far more it takes longer than the propagation."""
LEAST_DEPTH_TRIED = 2
"""Where links join unlike nodes, one step does harm and two may help again, so both are always tried."""
NOTABLE_GAIN = 0.002
"""The fall in cross-entropy for which the depth is doubled again. With none, rounding would pay for 16 steps;
with ten times this, smoothing would stop while it still gains accuracy."""
SELF_TRAINING_PENALTY = 0.25
"""The second fit's share of the chosen penalty. It has many more rows, so the whole penalty would blur it;
with none it would follow its own mistakes."""


@dataclass(frozen=True)
class Settings:
    """What leave-one-out validation chose."""

    depth: int
    """Steps of PageRank smoothing; 0 where neighbours say nothing about a node's class."""
    unit_rows: bool
    """Each node's features are scaled to length 1."""
    penalty: float
    loss: float | None
    """The leave-one-out cross-entropy, by which they were chosen."""
    accuracy: float | None
    """The leave-one-out accuracy. Like the loss, it is None if no class has a second label."""


UNTESTED = Settings(DEPTHS[-1], True, 0.1, None, None)
"""With one label a class nothing can be left out, and only the links can carry so few labels far."""


@dataclass(frozen=True, eq=False)
class Classes:
    """A class for every node, and for a random sample of them how sure it is."""

    labels: np.ndarray
    """(n,) integers 0..c-1."""
    sample: np.ndarray
    """(s,) node indices."""
    chances: np.ndarray
    """(s, c) the probability of each class."""


def predict_classes(
    step: sp.csr_array, features: np.ndarray, labels: np.ndarray, sample: np.ndarray, seed: int
) -> tuple[Classes, Settings]:
    """The likeliest class of every node. Known labels stay as they are.

    Args:
        step: (n, n) the graph convolution Â.
        features: (n, d) float32 and centred.
        labels: (n,) the classes 0..c-1, each of which occurs, and -1 where unknown.
        sample: (s,) the indices of random nodes. They estimate the classes' shares, and their probabilities
            are
            returned.
    """
    is_known = labels >= 0
    known = np.flatnonzero(is_known)
    log_priors = np.log(np.bincount(labels[known]) / len(known))
    tested = np.random.default_rng(seed).permutation(known)
    tested = tested[: max(MOST_SCORES // len(log_priors), FEWEST_TESTED)]
    best, smoothed = _best_settings(step, features, labels, tested, log_priors)

    def predicted(nodes: np.ndarray, targets: np.ndarray, penalty: float) -> Classes:
        model = Ridge(smoothed, best.unit_rows, nodes, targets)
        coefficients = model.coefficients(tested, penalty, log_priors)
        logits = model.logits(sample, coefficients)
        log_shares = np.log(softmax(logits + log_priors).mean(axis=0) + 1e-300)
        likeliest = model.likeliest(coefficients, log_shares)
        return Classes(np.where(is_known, labels, likeliest), sample, softmax(logits + log_shares))

    first = predicted(known, labels, best.penalty)
    return predicted(np.arange(len(labels)), first.labels, SELF_TRAINING_PENALTY * best.penalty), best


def _best_settings(
    step: sp.csr_array, features: np.ndarray, labels: np.ndarray, tested: np.ndarray, log_priors: np.ndarray
) -> tuple[Settings, np.ndarray]:
    """The settings of least leave-one-out loss on the nodes `tested`, and the features at their depth."""
    known = np.flatnonzero(labels >= 0)
    smoothed, reached = features.copy(), 0
    tested = tested[np.bincount(labels[known])[labels[tested]] > 1]  # no fit can find a class that it lacks
    if not len(tested):
        smooth(step, smoothed, UNTESTED.depth, features)
        return UNTESTED, smoothed

    best, least_loss = UNTESTED, np.inf
    for depth in DEPTHS:
        smooth(step, smoothed, depth - reached, features)
        reached = depth
        loss_before = least_loss
        for unit_rows in (True, False):
            model = Ridge(smoothed, unit_rows, known, labels)
            for penalty in PENALTIES:
                loss, accuracy = model.held_out(tested, penalty, log_priors)
                if loss < least_loss:
                    best, least_loss = Settings(depth, unit_rows, penalty, loss, accuracy), loss
        if depth >= LEAST_DEPTH_TRIED and least_loss > loss_before - NOTABLE_GAIN:
            break
    if best.depth != reached:
        smoothed[:] = features
        smooth(step, smoothed, best.depth, features)
    return best, smoothed
