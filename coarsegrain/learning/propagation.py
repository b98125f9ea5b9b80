"""Node features as a graph network sees them: Â^hops X, for the graph convolution Â.

Without its nonlinear steps, a graph convolutional network of depth k is a linear model on Â^k X (Wu et al.
2019, "Simplifying graph convolutional networks"). So nodes whose rows of it are near get near outputs.

Wide features are first projected on the principal axes of Â^hops X. Projection and propagation commute, so
the wide product is never formed. All arrays are in single precision, and the memory is linear in the edges,
the nodes and the features.
"""

from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain.linalg.algebra import plus_diagonal, scaled
from coarsegrain.linalg.blocks import row_block
from coarsegrain.linalg.chunks import each, spans, summed

RESTART = 0.1
"""PageRank's chance α of returning to the start. Near 0 a node's own features are lost among those of its
whole community; near 1 its neighbours are not heard."""
_COLUMNS_AT_ONCE = 32
"""Far fewer would read the links again for little work, and far more would copy most of the features."""
_SPARE_COMPONENTS, _POWER_STEPS = 16, 3
"""For the subspace iteration. With fewer of either the last axes are wrong; more of them only cost time."""
_FEWEST_COMPONENTS = 12
"""With far fewer, classes overlap in the space that is clustered; with far more, k-means follows noise."""
_STANDARD_RANK, _PLATEAU = 8, 0.8
"""A component stands out if it has this share of the variance of the one of this rank. The first few mostly
follow the degrees, so they set no standard. A share near 1 would cut through a plateau of equally strong
components, and a small one would admit the faint tail."""


def convolution(links: sp.csr_array) -> sp.csr_array:
    """Â = D^-½ (A + I) D^-½ for symmetric weights A (Kipf and Welling 2017). D sums their magnitudes."""
    scales = (abs(links).sum(axis=1) + 1) ** -0.5
    return scaled(plus_diagonal(links, np.ones(len(scales))), scales, scales).astype(np.float32)


def smooth(step: sp.csr_array, values: np.ndarray, hops: int, start: np.ndarray | None = None) -> None:
    """Repeat H ← Â H on `values` (n, d) in place, or with `start` X, PageRank's H ← (1 − α) Â H + α X.

    `step` is Â, (n, n). A few columns go at a time, so that only those are ever copied.
    """

    def advance(columns: slice, before: np.ndarray, rows: slice) -> None:
        after = row_block(step, rows) @ before
        values[rows, columns] = (
            after if start is None else (1 - RESTART) * after + RESTART * start[rows, columns]
        )

    for _ in range(hops):
        for columns in spans(values.shape[1], _COLUMNS_AT_ONCE):
            each(partial(advance, columns, values[:, columns].copy()), len(values))


def condensed(
    features: Any, step: sp.csr_array, hops: int, most: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The features X (n, d) in at most `most` columns: centred (n, k), and the mean (k,) that was taken off.

    With more than `most` they are projected on the leading principal axes of Â^hops X. One factor scales
    them into the range of single precision.
    """
    count, width = features.shape
    if width > most:
        features = features @ _principal_axes(features, step, hops, most, seed)
    mean = np.asarray(features.mean(axis=0, dtype=float))
    scale = _magnitude(features)
    centred = np.empty(features.shape, np.float32)

    def fill(rows: slice) -> None:
        block = features[rows]
        centred[rows] = ((block.toarray() if sp.issparse(block) else block) - mean) / scale

    each(fill, count)
    return centred, mean / scale


def propagate(step: sp.csr_array, centred: np.ndarray, mean: np.ndarray, hops: int) -> None:
    """Replace `centred` by Â^hops (centred + mean), up to a shift that all rows share.

    The mean goes by itself, so that a large one does not cost the features their digits.
    """
    smooth(step, centred, hops)
    reach = np.ones((len(centred), 1), np.float32)
    smooth(step, reach, hops)  # Â^hops 1: how much of the mean each node receives
    reach -= np.median(reach)

    def restore(rows: slice) -> None:
        centred[rows] += reach[rows] * mean

    each(restore, len(centred))


def prominent(components: np.ndarray) -> int:
    """How many of the principal components (n, k), strongest first, stand out enough to be clustered."""
    mean = components.mean(axis=0, dtype=float)
    variances = summed(lambda rows: ((components[rows] - mean) ** 2).sum(axis=0), len(components))
    return max(
        int(np.count_nonzero(variances >= _PLATEAU * variances[_STANDARD_RANK - 1])), _FEWEST_COMPONENTS
    )


def _principal_axes(features: Any, step: sp.csr_array, hops: int, count: int, seed: int) -> np.ndarray:
    """(d, count), by subspace iteration (Halko, Martinsson and Tropp 2011). Â^hops X is never formed."""
    scale, width = _magnitude(features), features.shape[1]

    def image(axes: np.ndarray) -> np.ndarray:
        values = features @ (axes / scale).astype(features.dtype)
        smooth(step, values, hops)
        values -= values.mean(axis=0, dtype=float)
        return values

    axes = np.random.default_rng(seed).standard_normal((width, min(count + _SPARE_COMPONENTS, width)))
    for _ in range(_POWER_STEPS):  # Â is symmetric, so smoothing again applies the transpose
        values = image(axes)
        smooth(step, values, hops)
        axes = np.linalg.qr((features.T @ values).astype(float) / scale)[0]
    values = image(axes)

    def gram(rows: slice) -> np.ndarray:
        block = values[rows].astype(float)
        return block.T @ block

    _, rotation = np.linalg.eigh(summed(gram, len(values)))
    strongest_first = rotation[:, ::-1]
    return (axes @ strongest_first[:, :count]).astype(features.dtype)


def _magnitude(features: Any) -> float:
    return float(max(features.max(), -features.min())) or 1.0
