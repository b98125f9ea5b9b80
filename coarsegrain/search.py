"""Choosing a size: the search for a tolerance, and the sizes that a spectrum suggests.

The search looks for the least size whose error is within the tolerance. Each trial is a whole reduction, so
it makes as few as it can. Errors fall roughly as a power of the size, which is a straight line on logarithmic
axes. So the search extrapolates until a size passes, and then interpolates between the nearest sizes that
failed and passed. The fall is not steady, so it ends by trying some smaller sizes too.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from coarsegrain._util.errors import InputError, SizeError
from coarsegrain._util.run_log import note
from coarsegrain.config.model import Config, Plan
from coarsegrain.constraints.allocation import among_components, carriers
from coarsegrain.core import features
from coarsegrain.core.data import System
from coarsegrain.core.registry import find
from coarsegrain.linalg.pencil import Eigenpairs

FIRST_SIZE = 32
"""A small trial is cheap, and the search can go either way from it."""
LEAST_GROWTH, MOST_GROWTH = 1.5, 4
"""The factor between failing sizes. Near 1 there would be many trials, and far above a needlessly large
one."""
RESOLUTION = 1.02
"""The search ends when a size this many times smaller has failed. Each halving of the 2% costs a trial."""
SECOND_CHANCES = (0.9, 0.95, 0.88, 0.85, 0.8, 0.7, 0.6)
"""Shares of the best size to try: the first always, the rest if the error has ever risen with the size."""
GAP = 1.5
"""The least ratio of successive rates that counts as a gap. Near 1, every spectrum would have gaps."""


@dataclass(frozen=True, eq=False)
class Trial:
    """The size that one attempt reached, and its error."""

    size: int
    error: float


def exact_alternative(config: Config, plan: Plan, system: System, trials: Sequence[Trial]) -> Config | None:
    """A config that lumps the nodes exactly, if that may do better than the search's `trials`; or else None.

    The eigenvalues of a drifting chain may be too sensitive for any groups to keep. Its exact lumping has no
    error at all. So that is tried if the search failed, or kept every node of a system that has classes. It
    keeps the user's classes apart, or else the system's own.
    """
    structure, best = plan.structure, trials[-1]
    is_usual = not config.partition or config.partition.name in plan.purpose.prefers.get("partition", ())
    has_modes = features.EIGENPAIRS in plan.geometry.provided()
    if not (structure.exact_partition and plan.tolerance and is_usual and has_modes) or plan.backend.sharded:
        return None
    if best.error <= plan.tolerance and (best.size < system.graph.size or system.classes is None):
        return None
    note("No smaller size keeps the eigenvalues within the tolerance, so the nodes were lumped exactly.")
    rules = config.constraints
    if rules.within is None and not rules.alone and not system.fates:
        classes = np.arange(system.graph.size) if system.classes is None else system.classes
        rules = rules.model_copy(update={"within": classes.tolist()})
    evaluate = config.evaluate and [
        each for each in config.evaluate if features.EIGENPAIRS not in each.needed()
    ]
    partition = find("partition", structure.exact_partition)()
    changes = {"partition": partition, "geometry": None, "projector": None, "tolerance": None}
    return config.model_copy(update=changes | {"constraints": rules, "evaluate": evaluate})


def require_tolerance(trials: Sequence[Trial], tolerance: float | None) -> None:
    """Raise an `InputError` if there is a tolerance and the last trial misses it."""
    if tolerance is not None and not trials[-1].error <= tolerance:
        raise InputError(
            f"no size meets tolerance {tolerance:g}: the least error found is "
            f"{min(trial.error for trial in trials):.3g}; "
            "raise the tolerance, or choose another partition or projector"
        )


def smallest(attempt: Callable[[int], Trial], tolerance: float, nodes: int) -> list[Trial]:
    """Every trial made in search of the least size whose error is at most `tolerance`.

    The last is the chosen one, as `attempt` returned it. The others keep only their size and error.
    If even `nodes` groups fail, so does the last.
    """
    search = _Search(attempt, tolerance)
    size = min(FIRST_SIZE, nodes)
    while not search.passes(size):
        if size == nodes:
            return list(search.trials.values())
        size = min(nodes, max(search.least, search.extrapolated(size)))
    search.narrow()
    while search.tries_lower():
        search.narrow()
    assert search.best is not None
    return [*(trial for size, trial in search.trials.items() if size != search.size), search.best]


class _Search:
    """The sizes tried so far. Only the best trial is kept whole, since each may hold a reduction."""

    def __init__(self, attempt: Callable[[int], Trial], tolerance: float) -> None:
        self.attempt, self.tolerance = attempt, tolerance
        self.trials: dict[int, Trial] = {}
        self.best: Trial | None = None
        self.size = 0
        """The size that was asked of the best trial."""
        self.least = 1
        """The least size that the constraints allow, as far as is known."""

    @property
    def errors(self) -> dict[int, float]:
        return {size: self.trials[size].error for size in sorted(self.trials)}

    def passes(self, size: int) -> bool:
        """Whether this size, which is below any that has passed, meets the tolerance."""
        if size < self.least or size in self.trials:
            return False
        try:
            trial = self.attempt(size)
        except SizeError as refusal:
            if refusal.least <= size:
                raise
            self.least = refusal.least
            return False
        self.trials[size] = Trial(trial.size, trial.error)
        passed = trial.error <= self.tolerance
        if passed:
            self.best, self.size = trial, size
        return passed

    def extrapolated(self, size: int) -> int:
        """The next size to try while all have failed, as if the error fell as 1 / size."""
        excess = self.errors.get(size, math.inf) / self.tolerance
        growth = max(excess, LEAST_GROWTH) if excess < MOST_GROWTH else MOST_GROWTH  # also for NaN
        return math.ceil(size * growth)

    def narrow(self) -> None:
        """Close in on the crossing below the best size, by interpolation in log-log and by halving."""
        for step in range(200):
            errors, high = self.errors, self.size
            low = max((size for size in errors if size < high), default=self.least - 1)
            if high <= max(low + 1, low * RESOLUTION):
                return
            # Every third step halves, or a curved error would let one end of the bracket stand for ever.
            can_interpolate = 0 < errors[high] < errors.get(low, math.inf) < math.inf
            share = 0.5
            if can_interpolate and step % 3 != 2:
                share = math.log(errors[low] / self.tolerance) / math.log(errors[low] / errors[high])
            base = max(low, 1)
            guess = base * (high / base) ** share
            guess = min(max(guess, low * RESOLUTION), high / RESOLUTION)
            self.passes(min(max(round(guess), low + 1), high - 1))

    def tries_lower(self) -> bool:
        """Whether a size below the crossing passes too, as it may since the error is not monotone."""
        for share in SECOND_CHANCES:
            if self.passes(int(share * self.size)):
                return True
            if not self._error_has_risen():
                break
        return False

    def _error_has_risen(self) -> bool:
        """Whether some size did worse than a smaller one, by more than rounding."""
        errors = [error for error in self.errors.values() if error > 1e-9]
        return any(later > 1.001 * earlier for earlier, later in pairwise(errors))


def suggested_sizes(modes: Eigenpairs, system: System) -> list[dict[str, Any]]:
    """Sizes worth trying, smallest first, each with the `count` of modes to preserve and a reason."""
    nodes, found = system.graph.size, len(modes.rates)
    advice: dict[int, tuple[int, str]] = {}
    if modes.trivial > 1:
        least = _size_for(modes, system, found, 0)
        if least >= modes.trivial:
            advice[least] = found, f"keeps apart the {modes.trivial:,} parts that do not mix"
    ratios = _successive_ratios(modes, system)
    for index in np.argsort(-ratios, kind="stable")[:3].tolist():
        if ratios[index] >= GAP:
            fold = f"{ratios[index]:.1f}" if ratios[index] < 10 else f"{ratios[index]:,.0f}"
            size = _size_for(modes, system, index + 1, index + 1)
            advice[size] = index + 1, f"a group for each mode before a {fold}-fold gap in the spectrum"
    ample = min(_size_for(modes, system, found, 10 * found - 1), nodes // 2)
    if found and ample > max(advice, default=1):
        advice[ample] = min(found, math.ceil(ample / 5)), "room to follow the shapes of the modes"
    return [
        {"size": size, "count": count, "reason": reason}
        for size, (count, reason) in sorted(advice.items())
        if 1 < size < nodes and count
    ]


def _size_for(modes: Eigenpairs, system: System, count: int, groups: int) -> int:
    """A size that keeps parts apart, with `groups` more for those that carry the first `count` modes."""
    if system.classes is not None:
        return len(np.unique(system.classes)) + groups
    if modes.trivial < 2:
        return modes.trivial + groups
    parts, nodes = system.pencil.components, system.graph.size
    carries = carriers(parts, modes.vectors[:, :count], system.weights)
    claims = np.bincount(parts).astype(float)
    size = int(carries.sum()) + groups
    if not carries.all():
        size += 1  # the other components share a group
    # Groups go to the components by their nodes, so the carriers may get too few of such a size.
    while size < nodes:
        quotas = among_components(parts, np.zeros_like(parts), size, nodes, claims, False).quotas
        if quotas.groups[np.unique(quotas.parts[carries[parts]])].sum() >= carries.sum() + groups:
            break
        size += 1 + size // 20
    return size


def _successive_ratios(modes: Eigenpairs, system: System) -> np.ndarray:
    """How many times more important each mode is than the next."""
    with np.errstate(divide="ignore", invalid="ignore"):
        if system.pencil.leading == "largest":
            importance = np.maximum(modes.values.real, 0)
        elif system.pencil.leading == "modulus":
            slow = np.abs(modes.rates) < 1e-6  # there log λ has lost its digits, and is about −rate
            importance = 1 / np.where(slow, modes.rates.real, np.abs(np.log(np.abs(modes.values))))
        else:
            importance = 1 / modes.rates.real
        return np.nan_to_num(importance[:-1] / importance[1:], nan=0, posinf=0)
