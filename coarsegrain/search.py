"""Choosing a size: the search for a tolerance, and the sizes that a spectrum suggests."""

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
RESOLUTION = 1.02
"""The search ends when a size this many times smaller has failed."""
SECOND_CHANCES = (0.9, 0.95, 0.88, 0.85, 0.8, 0.7, 0.6)
"""Shares of the best size to try: the first always, the rest if the error has ever risen with the size."""
GAP = 1.5
"""The least ratio of successive rates that counts as a gap."""


@dataclass(frozen=True, eq=False)
class Trial:
    size: int
    error: float


def exact_alternative(config: Config, plan: Plan, system: System, trials: Sequence[Trial]) -> Config | None:
    """The config of the structure's `exact_partition`, if the search failed or saved nothing of its classes.

    The eigenvalues of a drifting chain may be too sensitive for any groups to keep, but that has no error.
    It keeps the user's classes apart, or else the system's own.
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
        self.least = 1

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
        if passed := trial.error <= self.tolerance:
            self.best, self.size = trial, size
        return passed

    def extrapolated(self, size: int) -> int:
        """The next size to try while all have failed, as if the error fell as 1 / size."""
        excess = self.errors.get(size, math.inf) / self.tolerance
        return math.ceil(size * (max(excess, 1.5) if excess < 4 else 4))

    def narrow(self) -> None:
        """Close in on the crossing below the best size, by interpolation in log-log and by halving."""
        for step in range(200):
            errors, high = self.errors, self.size
            low = max((size for size in errors if size < high), default=self.least - 1)
            if high <= max(low + 1, low * RESOLUTION):
                return
            share = 0.5
            if step % 3 < 2 and 0 < errors[high] < errors.get(low, math.inf) < math.inf:
                share = math.log(errors[low] / self.tolerance) / math.log(errors[low] / errors[high])
            base = max(low, 1)
            guess = min(max(base * (high / base) ** share, low * RESOLUTION), high / RESOLUTION)
            self.passes(min(max(round(guess), low + 1), high - 1))

    def tries_lower(self) -> bool:
        """Whether a size below the crossing passes too, as it may since the error is not monotone."""
        for share in SECOND_CHANCES:
            if self.passes(int(share * self.size)):
                return True
            errors = [error for error in self.errors.values() if error > 1e-9]
            if not any(later > 1.001 * earlier for earlier, later in pairwise(errors)):
                break
        return False


def suggested_sizes(modes: Eigenpairs, system: System) -> list[dict[str, Any]]:
    """Sizes worth trying, smallest first, each with the `count` of modes to preserve and a reason."""
    nodes, found = system.graph.size, len(modes.rates)
    advice: dict[int, tuple[int, str]] = {}
    if 1 < modes.trivial <= (least := _size_for(modes, system, found, 0)):
        advice[least] = found, f"keeps apart the {modes.trivial:,} parts that do not mix"
    ratios = _successive_ratios(modes, system)
    for index in np.argsort(-ratios, kind="stable")[:3].tolist():
        if ratios[index] >= GAP:
            fold = f"{ratios[index]:,.{int(ratios[index] < 10)}f}"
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
    carries, claims = carriers(parts, modes.vectors[:, :count], system.weights), np.bincount(parts) * 1.0
    size = int(carries.sum()) + groups + (not carries.all())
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
            slow = np.abs(modes.rates) < 1e-6
            importance = 1 / np.where(slow, modes.rates.real, np.abs(np.log(np.abs(modes.values))))
        else:
            importance = 1 / modes.rates.real
        return np.nan_to_num(importance[:-1] / importance[1:], nan=0, posinf=0)
