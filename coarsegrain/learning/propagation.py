"""Features smoothed over a graph, in single precision and in memory linear in the edges and the features."""

from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain.linalg.algebra import plus_diagonal, scaled
from coarsegrain.linalg.blocks import row_block
from coarsegrain.linalg.chunks import each, spans, summed

RESTART = 0.1
_COLUMNS_AT_ONCE = 32
_SPARE_COMPONENTS = 16
_POWER_STEPS = 3


def convolution(links: sp.csr_array) -> sp.csr_array:
    """Â = D^-½ (A + I) D^-½ for symmetric weights A (Kipf and Welling 2017). D sums their magnitudes."""
    scales = (abs(links).sum(axis=1) + 1) ** -0.5
    return scaled(plus_diagonal(links, np.ones(len(scales))), scales, scales).astype(np.float32)


def smooth(step: sp.csr_array, values: np.ndarray, hops: int, start: np.ndarray | None = None) -> None:
    """Repeat H ← Â H on `values` (n, d) in place, or with `start` X, PageRank's H ← (1 − α) Â H + α X.

    A few columns go at a time, so that only those are ever copied.
    """

    def advance(columns: slice, before: np.ndarray, rows: slice) -> None:
        after = row_block(step, rows) @ before
        values[rows, columns] = (
            after if start is None else (1 - RESTART) * after + RESTART * start[rows, columns]
        )

    for columns in spans(values.shape[1], _COLUMNS_AT_ONCE) * hops:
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
    smooth(step, reach, hops)
    reach -= np.median(reach)

    def restore(rows: slice) -> None:
        centred[rows] += reach[rows] * mean

    each(restore, len(centred))


def prominent(components: np.ndarray) -> int:
    """How many of the principal components (n, k) to cluster, and at least 12.

    A long tail of faint ones is noise to k-means. Those count that have 80% of the eighth's variance,
    which keeps a plateau whole; the first few mostly follow the degrees, so they set no standard.
    """
    mean = components.mean(axis=0, dtype=float)
    variances = summed(lambda rows: ((components[rows] - mean) ** 2).sum(axis=0), len(components))
    return max(int(np.count_nonzero(variances >= variances[7] * 0.8)), 12)


def _principal_axes(features: Any, step: sp.csr_array, hops: int, count: int, seed: int) -> np.ndarray:
    """(d, count), by subspace iteration (Halko, Martinsson and Tropp 2011). Â^hops X is never formed."""
    scale, width = _magnitude(features), features.shape[1]

    def image(axes: np.ndarray) -> np.ndarray:
        values = features @ (axes / scale).astype(features.dtype)
        smooth(step, values, hops)
        values -= values.mean(axis=0, dtype=float)
        return values

    axes = np.random.default_rng(seed).standard_normal((width, min(count + _SPARE_COMPONENTS, width)))
    for _ in range(_POWER_STEPS):
        values = image(axes)
        smooth(step, values, hops)
        axes = np.linalg.qr((features.T @ values).astype(float) / scale)[0]
    values = image(axes)
    gram = summed(lambda rows: (block := values[rows].astype(float)).T @ block, len(values))
    return (axes @ np.linalg.eigh(gram)[1][:, : -count - 1 : -1]).astype(features.dtype)


def _magnitude(features: Any) -> float:
    return float(max(features.max(), -features.min())) or 1.0
