"""Block Gram-Schmidt on long rows, which is most of the work of a Krylov method."""

from collections.abc import Callable
from functools import partial

import numpy as np

from coarsegrain._util.errors import ConvergenceError
from coarsegrain._util.jit import kernel
from coarsegrain.linalg.chunks import each, summed

LONG = 20_000
"""On longer rows the kernels pay for their compilation: BLAS packs so few rows, and NumPy holds the GIL."""
PIECE = 2048


def orthonormalise(
    basis: np.ndarray, used: int, width: int, draw: Callable[[int], np.ndarray], lanczos: bool = False
) -> np.ndarray:
    """Make the `width` rows after basis[:used] orthonormal; returns their old selves' coefficients.

    The first pass looks only at the latest rows, which hold most of the block. One more usually ends it.
    `width` is even, and `draw(k)` gives k random rows. `lanczos` says that the latest rows hold all of it.
    """
    block, end, size = basis[used : used + width], used + width, basis.shape[1]
    coefficients = np.eye(end, width, -used, basis.dtype)
    low = max(used - 2 * width, 0)
    inner, mix = (_inner_kernel, _mix_kernel) if size > LONG and basis.dtype == float else (_inner, _mix)
    for _ in range(12):
        products = summed(partial(inner, basis[low:end], width), size, 8 * PIECE)
        overlap, gram = products[:-width], products[-width:]
        length = gram.diagonal().real.max()
        if not np.isfinite(length):
            raise ConvergenceError("the Krylov iteration overflowed")
        squares, axes = np.linalg.eigh(gram - overlap.conj().T @ overlap)
        lengths = np.sqrt(np.maximum(squares, 1e-14 * length + 1e-300))
        mixing = np.vstack([-overlap, np.eye(width)]) @ (axes / lengths)
        each(partial(mix, basis[low:end], mixing), size, 8 * PIECE)
        coefficients[low:used] += overlap @ coefficients[used:]
        coefficients[used:] = (axes * lengths).conj().T @ coefficients[used:]
        # One pass magnifies the latest rows' own errors by length / squares, and Lanczos compounds that.
        if (low == 0 and squares[0] > 1e-2 * length) or (lanczos and squares[0] > 0.5 * length):
            return coefficients
        if squares[0] <= 1e-14 * length:  # the basis may span an invariant subspace: go on with noise
            spent = np.linalg.norm(coefficients[used:], axis=1) <= 1e-15 * np.linalg.norm(coefficients)
            block[spent], coefficients[used:][spent] = draw(int(spent.sum())) * size**-0.5, 0
        low *= bool(lanczos and squares[0] > 1e-4 * length)
    raise ConvergenceError("the Krylov basis lost its rank")


def _inner(rows: np.ndarray, width: int, span: slice) -> np.ndarray:
    """The products of every row with the last `width`."""
    return (rows[:, span] @ rows[-width:, span].T.conj()).conj()


def _mix(rows: np.ndarray, mixing: np.ndarray, span: slice) -> None:
    """Replace the last rows by these combinations of all."""
    rows[-mixing.shape[1] :, span] = mixing.T @ rows[:, span]


def _inner_kernel(rows: np.ndarray, width: int, span: slice) -> np.ndarray:
    out = np.zeros((len(rows) + 3, width))
    _add_inner(rows, span.start, span.stop, out)
    return out[:-3]


def _mix_kernel(rows: np.ndarray, mixing: np.ndarray, span: slice) -> None:
    width = mixing.shape[1]
    padded, work = np.vstack([mixing, np.zeros((3, width))]), np.zeros((width, PIECE))
    _replace(rows, span.start, span.stop, padded, work)


# Both kernels take four rows at a time. Past the end they repeat the last row, against padding.
@kernel(fastmath=True)
def _add_inner(rows: np.ndarray, start: int, stop: int, out: np.ndarray) -> None:
    last, width = len(rows) - 1, out.shape[1]
    for low in range(start, stop, 2 * PIECE):
        span = slice(low, min(low + 2 * PIECE, stop))
        for i in range(0, last + 1, 4):
            a, b = rows[i, span], rows[min(i + 1, last), span]
            c, d = rows[min(i + 2, last), span], rows[min(i + 3, last), span]
            for j in range(0, width, 2):
                x, y = rows[last + 1 - width + j, span], rows[last + 2 - width + j, span]
                ax = bx = cx = dx = ay = by = cy = dy = 0.0
                for k in range(len(x)):
                    ax, bx, cx, dx = ax + a[k] * x[k], bx + b[k] * x[k], cx + c[k] * x[k], dx + d[k] * x[k]
                    ay, by, cy, dy = ay + a[k] * y[k], by + b[k] * y[k], cy + c[k] * y[k], dy + d[k] * y[k]
                for place, total in enumerate((ax, ay, bx, by, cx, cy, dx, dy)):
                    out[i + place // 2, j + place % 2] += total


@kernel(fastmath=True)
def _replace(rows: np.ndarray, start: int, stop: int, mixing: np.ndarray, work: np.ndarray) -> None:
    last, width = len(rows) - 1, len(work)
    for low in range(start, stop, PIECE):
        span = slice(low, min(low + PIECE, stop))
        for i in range(0, last + 1, 4):
            a, b = rows[i, span], rows[min(i + 1, last), span]
            c, d = rows[min(i + 2, last), span], rows[min(i + 3, last), span]
            for j in range(width):
                total, p, q, r, s = (
                    work[j],
                    mixing[i, j],
                    mixing[i + 1, j],
                    mixing[i + 2, j],
                    mixing[i + 3, j],
                )
                for k in range(len(a)):
                    total[k] += p * a[k] + q * b[k] + r * c[k] + s * d[k]
        for j in range(width):
            row, total = rows[last + 1 - width + j, span], work[j]
            for k in range(len(row)):
                row[k], total[k] = total[k], 0.0
