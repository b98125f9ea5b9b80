"""Block Gram–Schmidt on long rows, which is most of the work of a Krylov method.

The problem is to make a block of new rows orthonormal, to each other and to a basis. One *pass* reads the
rows twice. First it takes the block's products C with the basis, and G with itself. By Pythagoras, what
remains after removing the basis has the Gram matrix G − C* C. Then it removes the basis and divides by the
square root of that matrix, in one combination. The root comes from an eigendecomposition, which copes with
dependent rows where Cholesky's would fail (Stathopoulos and Wu 2002, "A block orthogonalization procedure
with constant synchronization requirements").

A pass that cancels most of the block magnifies rounding errors, and is therefore repeated.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from coarsegrain._util.errors import ConvergenceError
from coarsegrain._util.jit import kernel
from coarsegrain.linalg.chunks import each, summed

LONG = 20_000
"""On longer rows the kernels pay for their compilation: BLAS packs so few rows, and NumPy holds the GIL."""
PIECE = 2048
"""The columns that a kernel takes at once. Much longer stretches of the block would leave the cache."""
MOST_PASSES = 12
"""Two or three are usual. The limit only ends a search for a direction that the space does not have."""
# Shares of the block's squared length that a pass leaves in its weakest direction:
SAFE = 1e-2
"""Above this, a pass over the whole basis is the last. It magnified errors by the reciprocal."""
SAFE_FOR_LANCZOS = 0.5
"""The same for a pass over the latest rows alone, whose errors add up from step to step."""
LOCAL_FOR_LANCZOS = 1e-4
"""Below this, the rounding errors along the older rows matter too. With a much smaller share the basis would
lose its orthogonality, and with a much larger one most steps would read all of it."""
ROUNDING = 1e-14
"""Below this, nothing is left but rounding."""


def orthonormalise(
    basis: np.ndarray, used: int, width: int, draw: Callable[[int], np.ndarray], lanczos: bool = False
) -> np.ndarray:
    """Make the `width` rows after basis[:used] orthonormal to those and to each other, in place.

    Args:
        basis: (at least used + width, n), whose first `used` rows are orthonormal.
        used: The number of those rows.
        width: The number of new rows, which must be even.
        draw: `draw(k)` gives (k, n) random rows, which replace dependent ones.
        lanczos: The new rows are known to overlap only the last two blocks.

    Returns:
        (used + width, width) coefficients, such that the old new rows are coefficientsᵀ basis[:used + width].

    Raises:
        ConvergenceError: If the rows overflow, or no independent ones can be found.
    """
    end, size = used + width, basis.shape[1]
    coefficients = np.eye(end, width, -used, basis.dtype)
    if size > LONG and basis.dtype == float:
        inner, mix = _inner_kernel, _mix_kernel
    else:
        inner, mix = _inner, _mix
    low = max(used - 2 * width, 0)  # the first pass takes only the latest rows, which hold most of the block
    for _ in range(MOST_PASSES):
        products = summed(partial(inner, basis[low:end], width), size, 8 * PIECE)
        overlap, gram = products[:-width], products[-width:]
        before = gram.diagonal().real.max()
        if not np.isfinite(before):
            raise ConvergenceError("the Krylov iteration overflowed")
        squares, axes = np.linalg.eigh(gram - overlap.conj().T @ overlap)
        lengths = np.sqrt(np.maximum(squares, ROUNDING * before + 1e-300))
        mixing = np.vstack([-overlap, np.eye(width)]) @ (axes / lengths)
        each(partial(mix, basis[low:end], mixing), size, 8 * PIECE)
        coefficients[low:used] += overlap @ coefficients[used:]
        coefficients[used:] = (axes * lengths).conj().T @ coefficients[used:]

        weakest = squares[0]
        if (low == 0 and weakest > SAFE * before) or (lanczos and weakest > SAFE_FOR_LANCZOS * before):
            return coefficients
        if weakest <= ROUNDING * before:  # the basis may span an invariant subspace: go on with noise
            spent = np.linalg.norm(coefficients[used:], axis=1) <= 1e-15 * np.linalg.norm(coefficients)
            basis[used:end][spent] = draw(int(spent.sum())) * size**-0.5
            coefficients[used:][spent] = 0
        if not (lanczos and weakest > LOCAL_FOR_LANCZOS * before):
            low = 0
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
    """Add to `out` the products of every row with the last few, over the columns `start` to `stop`."""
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
    """`_mix` on the columns `start` to `stop`. `work` (width, PIECE) is zeros, before and after."""
    last, width = len(rows) - 1, len(work)
    for low in range(start, stop, PIECE):
        span = slice(low, min(low + PIECE, stop))
        for i in range(0, last + 1, 4):
            a, b = rows[i, span], rows[min(i + 1, last), span]
            c, d = rows[min(i + 2, last), span], rows[min(i + 3, last), span]
            for j in range(width):
                total = work[j]
                p, q, r, s = mixing[i, j], mixing[i + 1, j], mixing[i + 2, j], mixing[i + 3, j]
                for k in range(len(a)):
                    total[k] += p * a[k] + q * b[k] + r * c[k] + s * d[k]
        for j in range(width):
            row, total = rows[last + 1 - width + j, span], work[j]
            for k in range(len(row)):
                row[k], total[k] = total[k], 0.0
