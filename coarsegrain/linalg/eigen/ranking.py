"""The modes that a `Selection` names, picked from those of the matrix's pieces.

A *piece* is a strongly connected component, and the matrix's spectrum is the union of theirs (see
`strong_components`). A mode's *score* is lower the earlier it is wanted, and each piece has a cheap bound on
its best score. Pieces are solved in the order of those bounds, and their modes are merged into one ranking,
until the next bound shows that no remaining piece can change it. The order is total: modes with equal scores
are ranked by further keys, so the same input always gives the same modes. A real matrix's complex modes come
in exact conjugate pairs.
"""

from dataclasses import dataclass, replace

import numpy as np

from coarsegrain._util.errors import ConvergenceError, InputError
from coarsegrain._util.run_log import note
from coarsegrain.linalg.eigen.balancing import with_balancing
from coarsegrain.linalg.eigen.choice import automatic
from coarsegrain.linalg.eigen.problem import (
    SAME_KEY,
    TIE,
    Aim,
    Eigenproblem,
    Solution,
    Solver,
    leading_run,
    ties,
)
from coarsegrain.linalg.eigen.strong_components import StrongComponents
from coarsegrain.linalg.pencil import Selection


@dataclass(frozen=True, eq=False)
class Mode:
    """One mode of one piece."""

    rate: complex
    piece: int
    nodes: np.ndarray | slice
    """The nodes that the entries of `vector` stand for."""
    solution: Solution
    """The solver's whole answer for the piece, of which this is one `column`."""
    column: int
    trusted: bool
    error: float
    """Of the rate, if its solver stopped at a tolerance; else 0."""
    conjugate: bool = False
    """This is the complex conjugate of that column."""

    @property
    def vector(self) -> np.ndarray:
        vector = self.solution.vectors[:, self.column]
        return vector.conj() if self.conjugate else vector


@dataclass(frozen=True)
class Ranking:
    """Answers a selection about the `whole` matrix, by running the solver on its pieces."""

    pieces: StrongComponents
    whole: Eigenproblem
    solver: Solver

    def select(self, selection: Selection) -> tuple[list[Mode], list[Mode]]:
        """The modes that were asked for, in the order asked, and the spare ones."""
        if selection.near:
            return self._near(selection.near), []
        if selection.ranks:
            return self._of_ranks(selection.ranks), []
        return self._leading(selection.count or 0, selection.spare, selection.widen)

    def _leading(self, count: int, spare: int, widen: bool) -> tuple[list[Mode], list[Mode]]:
        if not count:
            return [], []
        total, limit = count + spare, count + max(5, count // 2)
        most = max(limit + 1, total) if widen else total  # one more shows whether the limit cuts a tie
        modes = self._first(replace(self.whole, count=total, most=most))
        if widen and len(modes) > count:
            count = self._widened(modes, count, limit)
        return modes[:count], modes[count:total]

    def _widened(self, modes: list[Mode], count: int, limit: int) -> int:
        """The count that cuts no eigenspace and no conjugate pair, if that is within the limit."""
        rates = _rates(modes)
        last, following = modes[count - 1], modes[count]
        noise = self._noise(rates) + last.error + min(following.error, 2 * last.error)
        wider = count + leading_run(ties(rates[count:], last.rate, noise=noise))
        if wider > limit:
            note(f"The last of the {count} modes shares its eigenvalue with many others, which are left out.")
            cuts_a_pair = following.conjugate and following.rate == last.rate.conjugate()
            wider = count + 1 if cuts_a_pair else count
        if wider > count:
            what = "a complex pair" if following.rate.imag else "the modes of a repeated eigenvalue"
            note(f"The count of modes was raised from {count} to {wider}, to keep {what} together.")
        return wider

    def _of_ranks(self, ranks: tuple[int, ...]) -> list[Mode]:
        whole, existing = self.whole, int(self.pieces.modes.sum())
        for rank in ranks:
            if not 0 < abs(rank) <= existing:
                raise InputError(
                    f"there is no eigenpair of rank {rank}: there are {existing:,} non-trivial ones, "
                    "counted from 1 at the leading end and from -1 at the other"
                )
        ahead, behind = max(*ranks, 0), -min(*ranks, 0)
        if ahead + behind > existing / 2 and whole.local:  # the two ends could meet
            first = last = self._first(replace(whole, count=existing, most=existing))
        else:
            first, last = [], []
            if ahead:
                first = self._first(replace(whole, count=ahead, most=ahead))
            if behind:
                last = self._first(replace(whole, aim=self._other_end(), count=behind, most=behind + 1))
                last = _ordered(whole, last)
        if len(first) < ahead or len(last) < behind:
            raise ConvergenceError("the eigenpairs of these ranks could not be found; try another solver")
        return [first[rank - 1] if rank > 0 else last[rank] for rank in ranks]

    def _other_end(self) -> Aim:
        pencil = self.whole.pencil
        if pencil.leading == "modulus":
            return -pencil.origin / pencil.sign  # the rate at which λ is 0
        return "largest" if pencil.leading == "smallest" else "smallest"

    def _near(self, values: tuple[complex, ...]) -> list[Mode]:
        pencil, existing = self.whole.pencil, self.pieces.modes.sum()
        if len(values) > existing:
            raise InputError(f"`near` lists {len(values)} values, for only {existing} non-trivial eigenpairs")
        chosen: list[Mode] = []
        noise, count = self._noise(np.array(values)), len(values) + 1
        for value in values:
            rate = (complex(value) - pencil.origin) / pencil.sign
            aim = rate.real if pencil.hermitian else rate
            candidates = self._first(replace(self.whole, aim=aim, count=count, most=count))
            if not candidates:
                raise ConvergenceError(f"no eigenpair near {value:.6g} could be found; try another solver")
            new = [mode for mode in candidates if _is_new(mode, chosen, noise)]
            chosen.append(new[0] if new else candidates[-1])
        return chosen

    def _noise(self, rates: np.ndarray) -> float:
        """The absolute error of rates. Those of a Laplacian have a relative one."""
        return 0.0 if self.whole.laplacian else 1e-12 * self.whole.scale(np.abs(rates))

    def _first(self, question: Eigenproblem) -> list[Mode]:
        """In order, the first `count` modes, those that tie with the last up to `most`, and maybe more."""
        modes: list[Mode] = []
        for piece, at_best, at_worst in self.pieces.by_promise(question):
            if _is_settled(question, modes, at_best, at_worst):
                break
            modes = _ordered(question, modes + self._solved(question, piece))[: question.most + 1]
        return modes

    def _solved(self, question: Eigenproblem, piece: int) -> list[Mode]:
        problem, nodes = self.pieces.problem(question, piece)
        # A plugin's solver need not cope with a piece that has hardly more nodes than modes.
        solver = self.solver if problem.size > max(problem.most + 4, 8) else automatic
        found = with_balancing(problem, solver)
        rates = found.rates.real if problem.pencil.hermitian else found.rates
        if problem.real:  # rounding may split a repeated real eigenvalue, or leave a trace of a complex shift
            rates = np.where(np.abs(rates.imag) <= SAME_KEY * np.abs(rates), rates.real, rates)
        trusted = problem.trusted(found)
        errors = found.errors if problem.rough else np.zeros(len(found))
        modes = [
            Mode(complex(rates[column]), piece, nodes, found, column, trusted[column], errors[column])
            for column in range(len(found))
        ]
        return _in_conjugate_pairs(modes) if problem.real else modes


def _rates(modes: list[Mode]) -> np.ndarray:
    return np.array([mode.rate for mode in modes], complex)


def _is_settled(question: Eigenproblem, modes: list[Mode], at_best: float, at_worst: float) -> bool:
    """Whether a piece whose best score lies between these bounds can add nothing to the ordered modes."""
    if len(modes) < question.count:
        return False
    scores = question.scores(_rates(modes))
    last = scores[question.count - 1]
    margin = 10 * TIE * abs(last)
    if at_best > last + margin:
        return True
    # It may tie, but there are enough ties already.
    return len(modes) >= question.most and scores[question.most - 1] <= min(at_best + margin, at_worst)


def _in_conjugate_pairs(modes: list[Mode]) -> list[Mode]:
    """The modes of a real matrix, with each complex one beside its exact conjugate, found or not."""
    complex_modes = [mode for mode in modes if mode.rate.imag > 0]
    unpaired = _rates(complex_modes)
    for mode in modes:
        if mode.rate.imag < 0:
            twins = np.flatnonzero(ties(unpaired, mode.rate, 10 * TIE))
            if len(twins):
                unpaired = np.delete(unpaired, twins[0])
            else:
                complex_modes.append(mode)
    paired = [mode for mode in modes if not mode.rate.imag]
    for mode in complex_modes:
        paired += [mode, replace(mode, rate=mode.rate.conjugate(), conjugate=True)]
    return paired


def _ordered(question: Eigenproblem, modes: list[Mode]) -> list[Mode]:
    """By `Eigenproblem.sort_keys`, then by piece, with Im λ > 0 before its conjugate."""
    if not modes:
        return modes
    rates = _rates(modes)
    pieces, columns = [mode.piece for mode in modes], [mode.column for mode in modes]
    keys = [*question.sort_keys(rates), pieces, columns, -question.pencil.sign * rates.imag]
    return [modes[place] for place in np.lexsort(np.array(keys)[::-1])]


def _is_new(mode: Mode, chosen: list[Mode], noise: float) -> bool:
    """False if the mode's vector lies in the span of the chosen modes that have its rate."""
    reach = 10 * TIE * abs(mode.rate) + noise
    twins = [
        each.vector for each in chosen if each.piece == mode.piece and abs(each.rate - mode.rate) <= reach
    ]
    if not twins:
        return True
    basis = np.linalg.qr(np.transpose(twins))[0]
    return bool(np.linalg.norm(basis.conj().T @ mode.vector) < (1 - 1e-6) * np.linalg.norm(mode.vector))
