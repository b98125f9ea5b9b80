"""Chebyshev-filtered subspace iteration (Zhou and Saad 2007) on both ends of a symmetric spectrum at once.

LOBPCG discards what its Rayleigh quotients rank low, and a mixture of the two ends ranks lowest of all. This
discards nothing, so it sees every mode of large modulus, and LOBPCG can take over once they are apart.
"""

import numpy as np
import scipy.linalg as la

from coarsegrain.linalg.blocks import Matrix
from coarsegrain.linalg.chunks import each, spans, summed
from coarsegrain.linalg.simd import aligned
from coarsegrain.linalg.spmm import WIDE, Sweep

GROWTH = 1e3
"""How far one filter may favour the first mode over the last, so that single precision keeps both."""
PURITY = 1e4
"""The iteration ends once it has raised the wanted modes this far above all that lie outside the block."""
MOST_ROUNDS, HIGHEST_DEGREE = 40, 60


def furthest_from(
    matrix: Matrix, centre: float, null: np.ndarray | None, count: int, seed: int
) -> np.ndarray:
    """(n, over `count`) rough eigenvectors of A, by falling |μ − centre|, which is at most `centre`.

    They are orthogonal to the unit vector `null`.
    """
    size, sweep = matrix.shape[0], Sweep(matrix)
    panels = spans(-(-(count + 6) // WIDE) * WIDE, WIDE)
    block, images = ([aligned(size, WIDE, np.float32) for _ in panels] for _ in range(2))
    null = np.zeros(size, np.float32) if null is None else null.astype(np.float32)
    rng = np.random.default_rng(seed)
    for panel in block:
        rng.random(dtype=np.float32, out=panel)
        panel -= 0.5

    def columns(span: slice, *others: np.ndarray) -> np.ndarray:
        return np.hstack([null[span, None], *(panel[span] for panel in (*block, *others))])

    def gram(span: slice) -> np.ndarray:
        return ((own := columns(span, *images)).T @ own).astype(float)

    def combine(span: slice) -> None:
        mixed = columns(span) @ mixing
        for panel, own in zip(block, panels, strict=True):
            panel[span] = mixed[:, own]

    cut, degree, last, filters = 0.3 * centre, 5, 0.0, []
    for turn in range(MOST_ROUNDS):
        for place, (current, other) in enumerate(zip(block, images, strict=True)):
            for step in range(degree):  # T_degree((centre − A) / cut)
                sweep(current, other, keep=-1.0 * (step > 0), gain=(1 + (step > 0)) / cut, shift=centre)
                current, other = other, current
            sweep(current, other, shift=centre)
            block[place], images[place] = current, other
        sums = summed(gram, size, 2048)
        overlap, width = sums[0, 1:], WIDE * len(panels)
        (mass, turning), (_, squares) = (
            np.hsplit(half, 2) for half in np.vsplit(sums[1:, 1:] - np.outer(overlap, overlap), 2)
        )
        lengths, axes = la.eigh(mass)
        basis = axes / np.sqrt(np.maximum(lengths, 1e-7 * lengths[-1]))
        values, vectors = la.eigh(basis.T @ squares @ basis)
        moduli = np.sqrt(np.abs(values))[::-1]
        filters.append((cut, degree))
        cuts, degrees = np.array(filters).T
        gain = degrees @ np.subtract(*np.arccosh(np.maximum(moduli[[count - 1, -1], None] / cuts, 1)))
        settled = abs(moduli[count - 1] - last) < 1e-6 * (centre - last)
        if done := settled or gain > np.log(PURITY * size**0.5) or turn == MOST_ROUNDS - 1:
            values, vectors = la.eigh(basis.T @ turning @ basis)
        chosen = basis @ vectors[:, np.argsort(-np.abs(values))]
        mixing = np.vstack([-overlap[:width] @ chosen, chosen]).astype(np.float32)
        each(combine, size, 2048)
        if done:
            break
        cut, last = max(cut, moduli[-1]), moduli[count - 1]
        degree = int(np.clip(np.log(GROWTH) / np.arccosh(max(centre / cut, 1 + 1e-9)), 2, HIGHEST_DEGREE))
    return np.hstack(block)
