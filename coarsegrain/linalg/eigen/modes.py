"""The eigen step: solve each piece, rank the modes, then complete, scale and check the chosen ones."""

from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

import numpy as np

from coarsegrain._util.errors import ConvergenceError, InputError
from coarsegrain._util.run_log import note
from coarsegrain._util.threads import parallel_map
from coarsegrain.linalg.blocks import Sharded
from coarsegrain.linalg.chunks import SPAN, each, spans, summed
from coarsegrain.linalg.eigen.balancing import with_balancing
from coarsegrain.linalg.eigen.completion import extend, mend_light_states
from coarsegrain.linalg.eigen.problem import TIE, Aim, Eigenproblem, Solver, ties
from coarsegrain.linalg.eigen.solvers import automatic
from coarsegrain.linalg.eigen.strong_components import StrongComponents
from coarsegrain.linalg.pencil import Eigenpairs, Pencil, Selection

WORST_RESIDUAL = 1e-5
"""Of ‖A y − μ y‖ for a unit vector y, relative to a bound on the rates."""


@dataclass(frozen=True, eq=False)
class Mode:
    rate: complex
    piece: int
    nodes: np.ndarray | slice
    vectors: np.ndarray
    """The solver's whole answer for the piece, of which this is one `column`."""
    column: int
    solver: str
    trusted: bool
    error: float
    """Of the rate, if its solver stopped at a tolerance; else 0."""
    conjugate: bool = False

    @property
    def vector(self) -> np.ndarray:
        return self.vectors[:, self.column].conj() if self.conjugate else self.vectors[:, self.column]


def find_modes(
    pencil: Pencil, selection: Selection, solver: Solver | None = None, seed: int = 0
) -> Eigenpairs:
    """The selected non-trivial eigenpairs of a pencil's M, checked, in a fixed order and scale."""
    solver = solver or automatic
    left = selection.side == "left" and not pencil.hermitian
    whole = Eigenproblem(pencil, 0, pencil.leading, seed, left, accuracy=selection.accuracy)
    whole = replace(whole, tolerance=selection.tolerance, firm=selection.count or 0, start=selection.start)
    pieces, spare = StrongComponents(pencil, whole.left), list[Mode]()
    if selection.near:
        modes = _near(pieces, whole, solver, selection.near)
    elif selection.ranks:
        modes = _ranked(pieces, whole, solver, selection.ranks)
    else:
        modes, spare = _counted(pieces, whole, solver, selection)
    trusted = np.array([mode.trusted for mode in modes], bool)
    trusted = np.logical_and.accumulate(trusted) if selection.count else trusted
    doubtful, modes = (
        [mode for mode, good in zip(modes, trusted, strict=True) if good == kind] for kind in (0, 1)
    )
    count, spare = len(modes), [] if doubtful else list(takewhile(lambda mode: mode.trusted, spare))
    rates, vectors = _assembled(pieces, whole, modes + spare)
    details: dict[str, Any] = {"solver": ", ".join(sorted({mode.solver for mode in modes})) or "none"}
    error = max((mode.error / abs(mode.rate) for mode in modes if mode.error), default=0.0)
    if rough := any(mode.error > 1e-8 * abs(mode.rate) for mode in modes + spare):
        details["accuracy"] = error  # these solvers measure it, and a residual would not tell it
    else:
        details["residual"] = _checked_residual(whole, rates, vectors)
    if selection.side == "left":
        vectors = (vectors.conj() if pencil.hermitian else vectors) * pencil.weights[:, None]
    if rough:
        scales = (
            summed(lambda span: np.einsum("ik,ik->k", vectors[span], vectors[span]), len(vectors)) ** -0.5
        )
        each(lambda span: np.multiply(vectors[span], scales, out=vectors[span]), len(vectors))
    else:
        _normalise(vectors)
    if pieces.coupled and np.any(np.abs(np.triu(vectors.conj().T @ vectors, 1)) > 1 - 1e-10):
        note("Some modes share one eigenvector: the matrix is defective or nearly so, as on a one-way path.")
    found = Eigenpairs(
        pencil.eigenvalues(rates[:count]), vectors[:, :count], rates[:count], replace(selection, start=None),
        int(pieces.trivial.sum()), details, error=error * rough,
    )  # fmt: skip
    if selection.spare:
        found = replace(found, spare_rates=rates[count:], spare_vectors=vectors[:, count:])
    if not doubtful:
        return found
    note(
        f"{len(doubtful)} of the {len(trusted)} eigenvalues are left out: they are too sensitive to rounding,"
        " or too crowded, to be found reliably. Their approximate vectors still help to group the nodes."
    )
    unresolved = np.zeros((whole.size, len(doubtful)), complex)
    for column, mode in enumerate(doubtful):
        unresolved[mode.nodes, column] = mode.vector
    unresolved = unresolved[:, np.isfinite(unresolved).all(axis=0) & unresolved.any(axis=0)]
    _normalise(unresolved)
    return replace(found, details=details | {"untrusted": len(doubtful)}, unresolved=unresolved)


def _counted(
    pieces: StrongComponents, whole: Eigenproblem, solver: Solver, selection: Selection
) -> tuple[list[Mode], list[Mode]]:
    """The modes that were asked for, and the spare ones."""
    count = selection.count or 0
    limit = count + max(5, count // 2) if selection.widen else count
    total = count + selection.spare
    question = replace(whole, count=total, most=max(limit + selection.widen, total))
    modes = _first(pieces, question, solver) if count else []
    if len(modes) <= count or not selection.widen:
        return modes[:count], modes[count:total]
    rates = np.array([mode.rate for mode in modes])
    error = modes[count - 1].error
    noise = _noise(whole, rates) + error + min(modes[count].error, 2 * error)
    wider = count + int(np.cumprod(ties(rates[count:], rates[count - 1], noise=noise)).sum())
    if wider > limit:
        note(f"The last of the {count} modes shares its eigenvalue with many others, which are left out.")
        wider = count + int(rates[count] == rates[count - 1].conjugate() and modes[count].conjugate)
    if wider > count:
        what = "a complex pair" if rates[count].imag else "the modes of a repeated eigenvalue"
        note(f"The count of modes was raised from {count} to {wider}, to keep {what} together.")
    return modes[:wider], modes[wider:total]


def _ranked(
    pieces: StrongComponents, whole: Eigenproblem, solver: Solver, ranks: tuple[int, ...]
) -> list[Mode]:
    existing, pencil = int(pieces.modes.sum()), whole.pencil
    for rank in ranks:
        if not 0 < abs(rank) <= existing:
            raise InputError(
                f"there is no eigenpair of rank {rank}: there are {existing:,} non-trivial ones, "
                "counted from 1 at the leading end and from -1 at the other"
            )
    ends: dict[str, Aim] = {
        "smallest": "largest",
        "largest": "smallest",
        "modulus": -pencil.origin / pencil.sign,
    }
    ahead, behind = max(*ranks, 0), -min(*ranks, 0)
    if ahead + behind > existing / 2 and not isinstance(pencil.matrix, Sharded):
        modes = _first(pieces, replace(whole, count=existing, most=existing), solver)
    else:
        modes = _first(pieces, replace(whole, count=ahead, most=ahead), solver)[:ahead] if ahead else []
        if behind:
            last = _first(
                pieces, replace(whole, aim=ends[pencil.leading], count=behind, most=behind + 1), solver
            )
            modes += _ordered(whole, last)
    return [modes[rank - 1 if rank > 0 else rank] for rank in ranks]


def _near(
    pieces: StrongComponents, whole: Eigenproblem, solver: Solver, values: tuple[complex, ...]
) -> list[Mode]:
    if len(values) > pieces.modes.sum():
        raise InputError(
            f"`near` lists {len(values)} values, for only {pieces.modes.sum()} non-trivial eigenpairs"
        )
    chosen: list[Mode] = []
    noise, count = _noise(whole, np.array(values)), len(values) + 1
    for value in values:
        aim = (complex(value) - whole.pencil.origin) / whole.pencil.sign
        question = replace(whole, aim=aim.real if whole.pencil.hermitian else aim, count=count, most=count)
        candidates = _first(pieces, question, solver)
        chosen.append(next((mode for mode in candidates if _is_new(mode, chosen, noise)), candidates[-1]))
    return chosen


def _is_new(mode: Mode, chosen: list[Mode], noise: float) -> bool:
    reach = 10 * TIE * abs(mode.rate) + noise
    twins = [
        each.vector for each in chosen if each.piece == mode.piece and abs(each.rate - mode.rate) <= reach
    ]
    if not twins:
        return True
    basis = np.linalg.qr(np.transpose(twins))[0]
    return bool(np.linalg.norm(basis.conj().T @ mode.vector) < (1 - 1e-6) * np.linalg.norm(mode.vector))


def _noise(whole: Eigenproblem, rates: np.ndarray) -> float:
    """The absolute error of rates. Those of a Laplacian have a relative one."""
    return 0.0 if whole.laplacian else 1e-12 * whole.scale(np.abs(rates))


def _first(pieces: StrongComponents, whole: Eigenproblem, solver: Solver) -> list[Mode]:
    """In order, the first `count` modes, those that tie with the last up to `most`, and maybe more."""
    modes: list[Mode] = []
    for piece, at_best, at_worst in pieces.by_promise(whole):
        if len(modes) >= whole.count:
            scores = whole.scores(np.array([mode.rate for mode in modes]))
            last = scores[whole.count - 1]
            margin = 10 * TIE * abs(last)
            if at_best > last + margin:
                break
            if len(modes) >= whole.most and scores[whole.most - 1] <= min(at_best + margin, at_worst):
                break
        modes = _ordered(whole, modes + _solved(pieces, whole, solver, piece))[: whole.most + 1]
    return modes


def _solved(pieces: StrongComponents, whole: Eigenproblem, solver: Solver, piece: int) -> list[Mode]:
    problem, nodes = pieces.problem(whole, piece)
    found = with_balancing(problem, solver if problem.size > max(problem.most + 4, 8) else automatic)
    rates, real = found.rates, problem.real
    rates = rates.real if problem.pencil.hermitian else rates
    if real:  # rounding may split a repeated real eigenvalue, or leave a trace of a complex shift
        rates = np.where(np.abs(rates.imag) <= 1e-10 * np.abs(rates), rates.real, rates)
    modes = [
        Mode(complex(rate), piece, nodes, found.vectors, column, found.method, good, error)
        for column, (rate, good, error) in enumerate(
            zip(rates, problem.trusted(found), found.errors * problem.rough, strict=True)
        )
    ]
    if real and rates.imag.any():
        above, below = [m for m in modes if m.rate.imag > 0], [m for m in modes if m.rate.imag < 0]
        spare = np.array([mode.rate for mode in above])
        for mode in below:
            if len(twin := np.flatnonzero(ties(spare, mode.rate, 1e-6))):
                spare = np.delete(spare, twin[0])
            else:
                above.append(mode)
        modes = [mode for mode in modes if not mode.rate.imag]
        for mode in above:
            modes += [mode, replace(mode, rate=mode.rate.conjugate(), conjugate=True)]
    return modes


def _ordered(whole: Eigenproblem, modes: list[Mode]) -> list[Mode]:
    """By score. Among equal scores: by λ's real part, then piece, with Im λ > 0 before its conjugate."""
    rates = np.array([mode.rate for mode in modes])
    values = whole.pencil.sign * rates

    def levels(keys: np.ndarray) -> np.ndarray:
        order = np.argsort(keys, kind="stable")
        steps = np.diff(keys[order]) > 1e-10 * np.abs(keys[order][1:])
        return np.r_[0, np.cumsum(steps)][np.argsort(order)]

    origins = [mode.piece for mode in modes], [mode.column for mode in modes]
    keys = levels(whole.scores(rates)), levels(-values.real), levels(abs(rates.imag)), *origins, -values.imag
    return [modes[place] for place in np.lexsort(np.array(keys)[::-1])]


def _assembled(
    pieces: StrongComponents, whole: Eigenproblem, modes: list[Mode]
) -> tuple[np.ndarray, np.ndarray]:
    """The rates, and their vectors on every node."""
    rates = np.array([mode.rate for mode in modes], complex)
    rates = rates if rates.imag.any() else rates.real.copy()
    dtype = np.result_type(rates, whole.pencil.matrix.dtype)
    source = modes[0].vectors if modes else np.empty((0, 0))
    if source.dtype == dtype and len(source) == whole.size and all(mode.vectors is source for mode in modes):
        columns = [mode.column for mode in modes]
        in_place = (
            columns == list(range(source.shape[1])) and source.flags.c_contiguous and source.flags.writeable
        )
        vectors = source if in_place else source.take(columns, axis=1)
        for column in np.flatnonzero([mode.conjugate for mode in modes]):
            vectors[:, column] = vectors[:, column].conj()
    else:
        vectors = np.zeros((whole.size, len(modes)), dtype)
        for place, mode in enumerate(modes):
            vectors[mode.nodes, place] = _real_if_possible(whole, mode)
    if pieces.coupled:
        owners = np.array([mode.piece for mode in modes])
        for piece in np.unique(owners):
            if len(feeding := pieces.feeding(piece)):
                extend(whole, rates, vectors, np.flatnonzero(owners == piece), feeding, pieces.labels)
    if not whole.left:
        mend_light_states(whole, rates, vectors)
    return rates, vectors


def _real_if_possible(whole: Eigenproblem, mode: Mode) -> np.ndarray:
    vector = mode.vector
    if vector.dtype.kind != "c" or mode.rate.imag or whole.pencil.matrix.dtype.kind == "c":
        return vector
    # The sum keeps the two vectors of a conjugate pair apart, if rounding made one of a double eigenvalue.
    turned = vector / np.exp(1j * np.angle(vector[np.abs(vector * whole.roots[mode.nodes]).argmax()]))
    return turned.real + turned.imag


def _checked_residual(whole: Eigenproblem, rates: np.ndarray, vectors: np.ndarray) -> float:
    def relative(columns: slice) -> np.ndarray:
        block, images = vectors[:, columns], whole.apply(vectors[:, columns])

        def squares(span: slice) -> np.ndarray:
            standard = block[span].T.copy() * whole.roots[span]
            errors = images[span].T.copy() / whole.roots[span] - rates[columns, None] * standard
            return np.array([np.vecdot(errors, errors).real, np.vecdot(standard, standard).real])

        with np.errstate(invalid="ignore", divide="ignore"):
            return np.sqrt(np.divide(*summed(squares, whole.size))).max() / (whole.radius or 1)

    worst = float(np.max([0, *map(relative, spans(len(rates), max(8, (1 << 25) // whole.size)))]))
    if not worst <= WORST_RESIDUAL:
        raise ConvergenceError(
            f"the eigenvectors did not converge: the relative residual is {worst:.1e}, "
            f"above {WORST_RESIDUAL:.0e}; try another solver, or fewer modes"
        )
    return worst


def _normalise(vectors: np.ndarray) -> None:
    """Scale each column to unit length, with its largest component real and positive."""
    size, count = vectors.shape
    if not count:
        return

    def peaks(span: slice) -> np.ndarray:
        return np.abs(vectors[span].T, order="C").argmax(axis=1) + span.start

    rows, columns = np.array(parallel_map(peaks, spans(size, SPAN))), np.arange(count)
    rows = rows[np.abs(vectors[rows, columns]).argmax(axis=0), columns]
    scales = 1 / vectors[rows, columns]
    lengths = np.sqrt(summed(lambda span: (np.abs(vectors[span] * scales) ** 2).sum(axis=0), size))
    scales /= lengths
    each(lambda span: np.multiply(vectors[span], scales, out=vectors[span]), size)
    vectors[rows, columns] = (1 + 1e-15) / lengths  # still the largest if others have its modulus
