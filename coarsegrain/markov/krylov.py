"""Pᵗ X from a small projection of the chain: the block Arnoldi method for a matrix function.

The signals X, and their images under an operator, span a small space. The chain is projected on that space,
and the projection is raised to the power t. That is exact for every polynomial in the operator that the space
has room for. With an inverse of I − P as the operator, few such terms describe all long times (shift and
invert; van den Eshof and Hochbruck 2006). The inner product is that of the weights, in which P shrinks every
signal, so the projection is stable too.
"""

from collections.abc import Callable

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from coarsegrain._util.errors import ConvergenceError
from coarsegrain.linalg.arnoldi import Arnoldi
from coarsegrain.markov.chain import Chain
from coarsegrain.markov.powers import images

TOLERANCE = 1e-4
"""The change of the readings, as a share of their sum, that ends the search within `EXACTING_BLOCKS`. Much
more would show beside the verdict's limits, and much less costs solves for digits that decide nothing."""
EXACTING_BLOCKS = 8
"""The tolerance then grows with the cube of the blocks. What needs more is a travelling front, which no
small chain follows closely, so its last digits decide nothing."""
LARGEST_BASIS, BASIS_BYTES = 600, 1 << 30
"""The search gives up at so many vectors, or so much memory. Its time grows with the square of the basis."""
LAST_TOLERANCE = 0.02
"""Many signals fill the basis in few blocks, so the tolerance also grows with the cube of its fill, up to
this. It is the verdict's finest limit. With much less, chains under drift would go without a grade."""
SHIFT_SHARE = 1 / 256
"""τ, over the last time of a window. Much more resolves the first times slowly, and much less the last."""
WIDEST_SPAN = 2.0**26
"""One inverse resolves times up to this factor apart. Each further window costs a factorisation."""
SUBSTEPS = 2048
"""The implicit steps of the projected chain up to the first time. With about a hundred, they damp a lasting
rotation as much as the chain itself does. Each doubling costs a squaring, and lets rounding grow."""

Operator = Callable[[np.ndarray], np.ndarray]


def by_inverses(
    chain: Chain, signals: np.ndarray, readout: sp.csr_array, times: np.ndarray, accuracy: float
) -> np.ndarray:
    """(T, m, k): `readout` Pᵗ `signals` at the increasing `times`, from Krylov spaces of (I + τ A)⁻¹.

    An inverse keeps the modes that last and shrinks the others, so a few solves do for any number of steps.
    """
    limit, scale, found = chain.limit(signals), abs(readout @ signals).sum(), []
    windows = np.floor(np.log(times[-1] / times) / np.log(WIDEST_SPAN))
    for window in np.unique(windows)[::-1]:
        inverse = _Inverse(chain, times[windows == window], longest=not window)
        moving = signals - limit
        found.append(
            projected(chain, inverse, moving, readout, scale, accuracy, inverse.step, inverse.counts)
        )
    return np.concatenate(found) + readout @ limit


class _Inverse:
    """(I + τ A)⁻¹; or (τ A)⁻¹ on signals of mean 0, where the eigen step's factors give that for free."""

    def __init__(self, chain: Chain, times: np.ndarray, longest: bool) -> None:
        self.chain, self.tau = chain, SHIFT_SHARE * times[-1]
        self.shifted = not longest or bool(chain.classes.any()) or not chain.can_be_factored
        self.solve = chain.solver(shift=1 / self.tau) if self.shifted else chain.grounded_solver
        self.length = 2.0 ** np.floor(np.log2(times[0] / SUBSTEPS))
        self.length = self.length if chain.continuous else max(self.length, 1)
        self.counts = [round(time / self.length) for time in times.tolist()]

    def __call__(self, signals: np.ndarray) -> np.ndarray:
        if self.shifted:
            return self.solve(signals / self.tau)
        image = self.solve((signals - self.chain.limit(signals)) / self.tau)
        image -= self.chain.limit(image)
        return image

    def step(self, inverse: np.ndarray) -> np.ndarray:
        """The projected chain over one `length`."""
        product = (np.eye(len(inverse)) - self.shifted * inverse) / self.tau
        return implicit_step(inverse, product, self.length, self.chain.continuous)


def implicit_step(inverse: np.ndarray, product: np.ndarray, length: float, continuous: bool) -> np.ndarray:
    """A projected chain over the time `length`, by the θ-method: I − length · A (I + θ A)⁻¹.

    `inverse` (j, j) is the projection of an inverse of A, and `product` is A times that. θ = length − 1 makes
    a single step exact, and longer ones damp the modes that rounding decides.
    """
    theta = length if continuous else length - 1
    return np.eye(len(inverse)) - length * np.linalg.solve(inverse + theta * product, product)


def projected(
    chain: Chain,
    operator: Operator,
    signals: np.ndarray,
    readout: sp.csr_array,
    scale: float,
    accuracy: float,
    step: Operator,
    counts: list[int],
) -> np.ndarray:
    """(T, m, k): `readout` S^count `signals`, where `step` projects S, given `operator` projected.

    The search ends once the readings change by less than the share `accuracy` of their `scale`, or by less
    than a long search allows.
    """
    roots, rng = np.sqrt(chain.weights / chain.weights.sum()), np.random.default_rng(0)
    (n, columns), width = signals.shape, signals.shape[1] + signals.shape[1] % 2

    def apply(rows: np.ndarray) -> None:
        np.multiply(operator((rows / roots).T).T, roots, out=rows)

    # The signals of an irreducible chain keep their mean of 0.
    locked = None if chain.classes.any() else roots
    start = np.zeros((width, n))
    start[:columns] = signals.T * roots
    capacity = min(LARGEST_BASIS, max(BASIS_BYTES // (8 * n), 4 * width), n - width - 1)
    space = Arnoldi(apply, start, capacity, lambda count: rng.standard_normal((count, n)), locked=locked)
    readings, found, next_check = [], np.array(np.inf), 2
    while not space.full:
        readings.append(readout @ (space.basis[space.used : space.used + width] / roots).T)
        space.step()
        if (blocks := len(readings)) < next_check and not space.full:
            continue
        amplitudes = np.pad(space.start[:, :columns], ((0, space.used - width), (0, 0)))
        before, found = found, stable_readings(np.hstack(readings), step(space.square), amplitudes, counts)
        change = np.abs(found - before).sum(axis=(1, 2)).max()
        tolerance = TOLERANCE * max(1, blocks / EXACTING_BLOCKS) ** 3
        if change < scale * max(accuracy, tolerance, LAST_TOLERANCE * (space.used / capacity) ** 3):
            return found
        next_check = blocks + 1 + blocks // 5
    raise ConvergenceError("following the chain over long times did not converge")


def stable_readings(
    readings: np.ndarray, step: np.ndarray, start: np.ndarray, counts: list[int]
) -> np.ndarray:
    """(T, m, k): `readings` (m, j) · `step`^count · `start` (j, k), for each of the increasing `counts`.

    A mode that the projection has made to grow is reflected into the unit circle.
    """
    if np.abs(np.linalg.eigvals(step)).max() > 1 + 1e-6 / counts[-1]:
        step, turn = scipy.linalg.schur(step, "complex")
        np.fill_diagonal(step, step.diagonal() / np.maximum(np.abs(step.diagonal()), 1) ** 2)
        readings, start = readings @ turn, turn.conj().T @ start
    with np.errstate(over="ignore", invalid="ignore"):
        return (readings @ images(step, start, counts)).real
