"""Powers of a small dense matrix at many times, by repeated squaring.

The matrix is squared once for each binary digit of the longest time, and each time is reached from the one
before by the squares that make up their difference. In continuous time this is scaling and squaring (Moler
and Van Loan 2003), from a Taylor step that is far shorter than any stay.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np

TAYLOR_HALVINGS = 12
"""The Taylor step is 2 to this power shorter than the shortest stay. Each halving costs a product, and
divides the error, now about 1e-8, by four."""


def time_grid(first: float, last: float, per_octave: int, whole: bool) -> np.ndarray:
    """Increasing times that cover `first` to `last`, evenly spaced between successive powers of 2.

    `per_octave` is a power of 2, and so is every gap, so that each time costs one product.
    """
    octaves = 2.0 ** np.arange(math.floor(math.log2(first)), math.floor(math.log2(max(first, last))) + 1)
    times = np.outer(octaves, 1 + np.arange(1, per_octave + 1) / per_octave).ravel()
    times = np.r_[octaves[0], times]
    return times[times == np.floor(times)] if whole else times


def powers(
    generator: np.ndarray,
    signals: np.ndarray,
    times: np.ndarray,
    continuous: bool,
    forward: bool = False,
) -> np.ndarray:
    """(T, n, k): Pᵗ `signals` (n, k) at the increasing `times`; with `forward`, (Pᵗ)ᵀ `signals`.

    `generator` (n, n) is P − I, or Q. Each square's diagonal is reset from the rest of its row, so that
    rounding does not grow with t.
    """
    step, matrix = 1.0, generator.copy()
    if continuous:
        shortest = min(times[0], 1 / max(np.abs(generator).max(), 1e-300))
        step = 2.0 ** math.floor(math.log2(shortest) - TAYLOR_HALVINGS)
        matrix *= step
        matrix += matrix @ matrix / 2
    counts = [round(time / step) for time in times.tolist()]
    if forward:
        return images(matrix.T, signals, counts, lambda square: make_stochastic(square.T))
    return images(matrix, signals, counts, make_stochastic)


def images(
    matrix: np.ndarray,
    signals: np.ndarray,
    counts: Sequence[int],
    mend: Callable[[np.ndarray], None] | None = None,
) -> np.ndarray:
    """(T, n, k): `matrix` (n, n) to each of the increasing powers `counts`, times `signals` (n, k).

    `mend` may correct each square in place.
    """
    gaps = [later - earlier for earlier, later in pairwise([0, *counts])]
    last_use = {bit: index for index, gap in enumerate(gaps) for bit in _bits(gap)}
    squares: dict[int, np.ndarray] = {}
    found = np.empty((len(counts), *signals.shape), np.result_type(matrix, signals))
    reached = -1
    for index, gap in enumerate(gaps):
        while reached + 1 < gap.bit_length():
            reached += 1
            matrix = matrix @ matrix if reached else matrix
            if mend:
                mend(matrix)
            if reached in last_use:
                squares[reached] = matrix
        for bit in _bits(gap):
            signals = (squares.pop(bit) if last_use[bit] == index else squares[bit]) @ signals
        found[index] = signals
    return found


def make_stochastic(matrix: np.ndarray) -> None:
    """Set the diagonal of `matrix` (n, n), in place, so that each row sums to 1."""
    diagonal = np.einsum("ii->i", matrix)
    diagonal[:] = 0
    leaving = matrix.sum(axis=1)
    if leaving.max() > 1:  # a periodic chain's rounding would double with each square
        matrix /= np.maximum(leaving, 1)[:, None]
        leaving = np.minimum(leaving, 1)
    diagonal[:] = 1 - leaving


def _bits(number: int) -> Iterator[int]:
    while number:
        yield number.bit_length() - 1
        number -= 1 << (number.bit_length() - 1)
