"""The eigen step: a few eigenpairs of a pencil, checked, in a fixed order and scale.

`find_modes` cuts the matrix into strongly connected pieces, solves those that can hold a wanted mode, and
ranks their modes together. It keeps the modes whose error estimates pass, extends their vectors to every
node, and checks them against the whole matrix. docs/methods/eigen.md describes the step for users.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from coarsegrain._util.run_log import note
from coarsegrain.linalg.eigen.choice import automatic
from coarsegrain.linalg.eigen.problem import BLURRED, Eigenproblem, Solver, leading_run
from coarsegrain.linalg.eigen.ranking import Mode, Ranking
from coarsegrain.linalg.eigen.strong_components import StrongComponents
from coarsegrain.linalg.eigen.vectors import (
    approximate_vectors,
    assembled,
    checked_residual,
    normalise,
    normalise_lengths,
)
from coarsegrain.linalg.pencil import Eigenpairs, Pencil, Selection


def find_modes(
    pencil: Pencil, selection: Selection, solver: Solver | None = None, seed: int = 0
) -> Eigenpairs:
    """The selected non-trivial eigenpairs of a pencil's matrix M.

    Args:
        pencil: The eigenproblem K v = μ diag(w) v on n nodes, local or sharded.
        selection: Which modes: a count of leading ones, ranks, or values to be near; and on which side.
        solver: Solves one connected piece. By default the method is chosen for each piece.
        seed: Of the random starting vectors.

    Returns:
        k eigenvalues and rates, and their vectors (n, k). There are fewer than were asked for if the matrix
        has no more, or if some could not be trusted, which a note then says. `details` names the `solver` and
        the `reason` for it.

    Raises:
        InputError: If the selection names a mode that does not exist.
        ConvergenceError: If a solver's vectors fail the check of their residuals.
    """
    whole = _whole_problem(pencil, selection, seed)
    pieces = StrongComponents(pencil, whole.left)
    asked, spare = Ranking(pieces, whole, solver or automatic).select(selection)
    modes, doubtful = _split_by_trust(asked, in_order=bool(selection.count))
    spare = [] if doubtful else _split_by_trust(spare, in_order=True)[0]
    rates, vectors = assembled(pieces, whole, modes + spare)

    details = _methods(asked)
    is_rough = any(mode.error > BLURRED * abs(mode.rate) for mode in modes + spare)
    if is_rough:  # these solvers measure their error, and a residual would not tell it
        details["accuracy"] = max((mode.error / abs(mode.rate) for mode in modes if mode.error), default=0.0)
    else:
        details["residual"] = checked_residual(whole, rates, vectors)
    if selection.side == "left":  # the left vectors of M are those of K, times the weights
        vectors = (vectors.conj() if pencil.hermitian else vectors) * pencil.weights[:, None]
    if is_rough:
        normalise_lengths(vectors)
    else:
        normalise(vectors)
    if pieces.coupled and np.any(np.abs(np.triu(vectors.conj().T @ vectors, 1)) > 1 - 1e-10):
        note("Some modes share one eigenvector: the matrix is defective or nearly so, as on a one-way path.")
    if doubtful:
        details["untrusted"] = len(doubtful)
        note(
            f"{len(doubtful)} of the {len(asked)} eigenvalues are left out: they are too sensitive to "
            "rounding, or too crowded, to be found reliably. Their approximate vectors still help to group "
            "the nodes."
        )

    count = len(modes)
    return Eigenpairs(
        values=pencil.eigenvalues(rates[:count]),
        vectors=vectors[:, :count],
        rates=rates[:count],
        selection=replace(selection, start=None),
        trivial=int(pieces.trivial.sum()),
        details=details,
        unresolved=approximate_vectors(whole, doubtful) if doubtful else None,
        error=details.get("accuracy", 0.0),
        spare_rates=rates[count:] if selection.spare else None,
        spare_vectors=vectors[:, count:] if selection.spare else None,
    )


def _whole_problem(pencil: Pencil, selection: Selection, seed: int) -> Eigenproblem:
    return Eigenproblem(
        pencil,
        count=0,
        aim=pencil.leading,
        seed=seed,
        left=selection.side == "left" and not pencil.hermitian,
        leak=pencil.ground,
        accuracy=selection.accuracy,
        tolerance=selection.tolerance,
        firm=selection.count or 0,
        start=selection.start,
    )


def _split_by_trust(modes: list[Mode], in_order: bool) -> tuple[list[Mode], list[Mode]]:
    """The trusted modes and the others. `in_order`, a mode behind an untrusted one has no sure rank."""
    if in_order:
        count = leading_run(np.array([mode.trusted for mode in modes], bool))
        return modes[:count], modes[count:]
    return [mode for mode in modes if mode.trusted], [mode for mode in modes if not mode.trusted]


def _methods(modes: list[Mode]) -> dict[str, Any]:
    """For the report: which methods found these modes, and why they ran."""
    runs = sorted({(mode.solution.method, mode.solution.reason) for mode in modes})
    if not runs:
        return {"solver": "none"}
    if len(runs) == 1:
        return {"solver": runs[0][0], "reason": runs[0][1]}
    return {
        "solver": ", ".join(sorted({method for method, _ in runs})),
        "reason": "; ".join(f"{method} where {reason}" for method, reason in runs),
    }
