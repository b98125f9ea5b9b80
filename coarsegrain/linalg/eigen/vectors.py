"""From the chosen modes of the pieces to the columns that are returned: on every node, checked and scaled.

The check does not rely on any solver's own estimate. It multiplies each finished vector by the whole matrix,
so it also covers plugins' solvers and the steps that extend a vector beyond its piece.
"""

import numpy as np

from coarsegrain._util.errors import ConvergenceError
from coarsegrain._util.threads import parallel_map
from coarsegrain.linalg.chunks import SPAN, each, spans, summed
from coarsegrain.linalg.eigen.completion import extend, mend_light_states
from coarsegrain.linalg.eigen.problem import Eigenproblem
from coarsegrain.linalg.eigen.ranking import Mode
from coarsegrain.linalg.eigen.strong_components import StrongComponents

WORST_RESIDUAL = 1e-5
"""Of ‖A y − μ y‖ for a unit vector y, relative to a bound on the rates. A symmetric solver may stop at a
third of it, since its rates are off by the square. A larger limit would pass vectors that are visibly
wrong."""
CHECKED_ENTRIES = 1 << 25
"""The vectors are checked in blocks of about this many entries, so that the check needs at most 256 MB. Much
smaller blocks would read the matrix more often."""


def assembled(
    pieces: StrongComponents, whole: Eigenproblem, modes: list[Mode]
) -> tuple[np.ndarray, np.ndarray]:
    """The rates (k,), and their vectors on every node (n, k). Both are real if they can be."""
    rates = np.array([mode.rate for mode in modes], complex)
    if not rates.imag.any():
        rates = rates.real.copy()
    vectors = _side_by_side(whole, modes, np.result_type(rates, whole.pencil.matrix.dtype))
    if pieces.coupled:
        owners = np.array([mode.piece for mode in modes])
        for piece in np.unique(owners):
            feeding = pieces.feeding(piece)
            if len(feeding):
                extend(whole, rates, vectors, np.flatnonzero(owners == piece), feeding, pieces.labels)
    if not whole.left:
        mend_light_states(whole, rates, vectors)
    return rates, vectors


def approximate_vectors(whole: Eigenproblem, modes: list[Mode]) -> np.ndarray:
    """(n, at most k) the vectors of untrusted modes as they were found, without any that is useless."""
    vectors = np.zeros((whole.size, len(modes)), complex)
    for column, mode in enumerate(modes):
        vectors[mode.nodes, column] = mode.vector
    vectors = vectors[:, np.isfinite(vectors).all(axis=0) & vectors.any(axis=0)]
    normalise(vectors)
    return vectors


def checked_residual(whole: Eigenproblem, rates: np.ndarray, vectors: np.ndarray) -> float:
    """The largest relative residual, in the weighted norm. One that is too large is an error."""
    blocks = spans(len(rates), max(8, CHECKED_ENTRIES // whole.size))
    worst = float(np.max([0, *(_largest_residual(whole, rates[each], vectors[:, each]) for each in blocks)]))
    limit = max(WORST_RESIDUAL, whole.accuracy)
    if not worst <= limit:
        raise ConvergenceError(
            f"the eigenvectors did not converge: the relative residual is {worst:.1e}, "
            f"above {limit:.0e}; try another solver, or fewer modes"
        )
    return worst


def normalise(vectors: np.ndarray) -> None:
    """Scale each column in place to unit length, with its largest component real and positive."""
    size, count = vectors.shape
    if not count:
        return

    def peaks(span: slice) -> np.ndarray:
        return np.abs(vectors[span].T, order="C").argmax(axis=1) + span.start

    candidates, columns = np.array(parallel_map(peaks, spans(size, SPAN))), np.arange(count)
    rows = candidates[np.abs(vectors[candidates, columns]).argmax(axis=0), columns]
    scales = 1 / vectors[rows, columns]  # first, so that the squares cannot overflow
    lengths = np.sqrt(summed(lambda span: (np.abs(vectors[span] * scales) ** 2).sum(axis=0), size))
    scales /= lengths
    each(lambda span: np.multiply(vectors[span], scales, out=vectors[span]), size)
    vectors[rows, columns] = (1 + 1e-15) / lengths  # still the largest if others have its modulus


def normalise_lengths(vectors: np.ndarray) -> None:
    """Scale each real column in place to unit length. That takes a third of the time of `normalise`."""
    scales = summed(lambda span: np.einsum("ik,ik->k", vectors[span], vectors[span]), len(vectors)) ** -0.5
    each(lambda span: np.multiply(vectors[span], scales, out=vectors[span]), len(vectors))


def _side_by_side(whole: Eigenproblem, modes: list[Mode], dtype: np.dtype) -> np.ndarray:
    """(n, k) each mode's vector on its piece, and 0 elsewhere."""
    if modes and all(mode.solution is modes[0].solution and not mode.conjugate for mode in modes):
        source, columns = modes[0].solution.vectors, [mode.column for mode in modes]
        if source.dtype == dtype and len(source) == whole.size:
            # The vectors of a large graph are most of the run's memory, so they are not copied if possible.
            is_whole = columns == list(range(source.shape[1]))
            if is_whole and source.flags.c_contiguous and source.flags.writeable:
                return source
            return source.take(columns, axis=1)
    vectors = np.zeros((whole.size, len(modes)), dtype)
    for place, mode in enumerate(modes):
        vectors[mode.nodes, place] = _real_if_possible(whole, mode)
    return vectors


def _real_if_possible(whole: Eigenproblem, mode: Mode) -> np.ndarray:
    vector = mode.vector
    if vector.dtype.kind != "c" or mode.rate.imag or not whole.real:
        return vector
    peak = np.abs(vector * whole.roots[mode.nodes]).argmax()
    turned = vector / np.exp(1j * np.angle(vector[peak]))
    # The sum keeps the two vectors of a conjugate pair apart, if rounding made one of a double eigenvalue.
    return turned.real + turned.imag


def _largest_residual(whole: Eigenproblem, rates: np.ndarray, vectors: np.ndarray) -> float:
    images, unit = whole.apply(vectors), whole.radius or 1

    def squares(span: slice) -> np.ndarray:
        standard = vectors[span].T.copy() * whole.roots[span]
        errors = images[span].T.copy() / (unit * whole.roots[span]) - rates[:, None] / unit * standard
        return np.array([np.vecdot(errors, errors).real, np.vecdot(standard, standard).real])

    errors, lengths = summed(squares, whole.size)
    with np.errstate(invalid="ignore", divide="ignore"):  # a zero vector gives NaN, which fails the check
        return float(np.sqrt(errors / lengths).max())
