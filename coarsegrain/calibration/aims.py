"""What a fit can ask of a small network of m groups and e links.

Each aim applies s loads, and scores the potentials that they set up. Its misfit is a relative squared error,
so that aims of different kinds can be added.

There are three. `Potentials` asks for the groups' potentials, which is also how a slow mode is kept: a mode v
of rate λ is the potential under the load λ W v. `Flows` adds the current along each link. `Resistances` asks
for the effective resistances between terminals. Each gives its misfit's derivative by the potentials, from
which `fit.py` gets the gradient by the weights.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, Self

import numpy as np

from coarsegrain.calibration.network import Network

SHIFT = 1e-4
"""The shift of the modes' solves, over their largest rate. Without it, a mode that is many decades slower
than the rest would drown every response. Near 1, the responses would say little about the slow modes."""
WORST_PAIR_SCALE = 0.02
"""A resistance that is off by more than this share counts by its fourth power, so that the worst pairs lead
the fit. If it were much larger, a few pairs would be given up for the rest; if much smaller, L-BFGS
crawls."""
NEAR_ENOUGH = 0.03
"""The error of the worst resistance at which the work on them stops. The verdict asks for 5%, and each
further gain is paid for with the accuracy of the modes."""


class Misfit(NamedTuple):
    value: float
    by_potential: np.ndarray
    """(m, s) its derivative by the potentials."""
    by_weight: np.ndarray | float = 0.0
    """(e,) its derivative by the weights, at fixed potentials."""


class Aim(Protocol):
    @property
    def sources(self) -> np.ndarray:
        """(m, s) the current that each load feeds into each group."""

    @property
    def shift(self) -> float:
        """The potentials are (K + shift · diag(masses))⁻¹ sources."""

    def misfit(self, network: Network, weights: np.ndarray, potentials: np.ndarray) -> Misfit:
        """How far the `potentials` (m, s) that the `weights` (e,) give are from the aim."""

    def influence(self, network: Network, weights: np.ndarray, potentials: np.ndarray) -> np.ndarray:
        """(e,) roughly how much of the misfit each link controls. It only sets the length of steps."""

    def softness(self, potentials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log of each response over the true one (s,), and how much it counts in each group (m, s)."""


@dataclass(frozen=True, eq=False)
class Potentials:
    """The groups should have the full network's average potentials. The misfit is Σ norms · error²."""

    sources: np.ndarray
    targets: np.ndarray
    """(m, s)."""
    norms: np.ndarray
    """(m, s), or an array that broadcasts to it."""
    shift: float = 0.0

    @classmethod
    def of_modes(cls, masses: np.ndarray, rates: np.ndarray, shapes: np.ndarray, lost: np.ndarray) -> Self:
        """For modes K v = λ W v, each of which is the response to the load (λ + shift) W v.

        Matching that response matches a mode's shape as well as its rate, which is why the fit carries over
        to modes that it never saw.

        Args:
            masses: (m,).
            rates: (k,) the λ, all positive.
            shapes: (m, k) the modes' group averages, at unit weighted norm.
            lost: (k,) the share of each mode that those averages lose.
        """
        # Empirical: slow modes rule diffusion for longest, and a blurred mode is a poor witness.
        trust = (rates / rates.max() + SHIFT) ** -1.5 / (0.02 + np.maximum(lost, 0))
        shift, column = SHIFT * rates.max(), masses[:, None]
        return cls(column * shapes * (rates + shift), shapes, column * trust / trust.sum(), shift)

    def misfit(self, network: Network, weights: np.ndarray, potentials: np.ndarray) -> Misfit:
        errors = potentials - self.targets
        weighted = self.norms * errors
        return Misfit(float((weighted * errors).sum()), 2 * weighted)

    def influence(self, network: Network, weights: np.ndarray, potentials: np.ndarray) -> np.ndarray:
        importance = (self.norms * self.targets**2).sum(axis=0)
        return weights * network.drop_products(self.targets * (importance / self._energies), self.targets)

    def softness(self, potentials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ratios = np.abs((potentials * self.sources).sum(axis=0)) / self._energies
        return np.log(ratios.clip(1e-300)), self.norms * self.targets**2

    @cached_property
    def _energies(self) -> np.ndarray:
        return np.abs((self.targets * self.sources).sum(axis=0)).clip(1e-300)


@dataclass(frozen=True, eq=False)
class Flows:
    """Each link should carry what crosses its border in the full network, and the potentials be right too.

    The two share their loads, and so their solves. The flows' misfit is their relative squared error.
    """

    potentials: Potentials
    targets: np.ndarray
    """(e, s) the flow from each link's tail to its head."""

    @property
    def sources(self) -> np.ndarray:
        return self.potentials.sources

    @property
    def shift(self) -> float:
        return 0.0

    def misfit(self, network: Network, weights: np.ndarray, potentials: np.ndarray) -> Misfit:
        drops = network.incidence @ potentials
        errors = weights[:, None] * drops - self.targets
        per_square = 1 / self._squares.sum()
        of_potentials = self.potentials.misfit(network, weights, potentials)
        return Misfit(
            of_potentials.value + per_square * float(np.vdot(errors, errors)),
            of_potentials.by_potential + network.incidence.T @ (errors * (2 * per_square * weights)[:, None]),
            2 * per_square * np.einsum("es,es->e", errors, drops),
        )

    def influence(self, network: Network, weights: np.ndarray, potentials: np.ndarray) -> np.ndarray:
        return self._squares / self._squares.sum() + self.potentials.influence(network, weights, potentials)

    def softness(self, potentials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.potentials.softness(potentials)

    @cached_property
    def _squares(self) -> np.ndarray:
        return (self.targets**2).sum(axis=1).clip(1e-300)


@dataclass(frozen=True, eq=False)
class Resistances:
    """Each pair of terminals should have the full network's effective resistance, in relative terms.

    Load j is a unit of current into terminal j. With G[i, j] the potential that it gives terminal i, the
    resistance between the two is G[i, i] + G[j, j] − G[i, j] − G[j, i]. That to the ground is G[j, j].
    """

    groups: np.ndarray
    """(t,) the group of each terminal."""
    sources: np.ndarray
    references: np.ndarray
    """(t,) for each terminal, the one at which its current leaves, or t for the ground."""
    targets: np.ndarray
    """(t + 1, t + 1) the true resistances, the ground last. A pair that has none to match has 0."""
    shift: float = 0.0

    def measured(self, potentials: np.ndarray) -> np.ndarray:
        """(t + 1, t + 1) the resistances that the small network's `potentials` (m, t) show."""
        return resistances_from(potentials[self.groups])

    def errors(self, potentials: np.ndarray) -> np.ndarray:
        """(t + 1, t + 1) the log of each of those over its target, or 0 where there is none."""
        ratios = np.divide(
            self.measured(potentials), self.targets, out=np.ones_like(self.targets), where=self._pairs
        )
        return np.log(ratios.clip(1e-12))

    def are_met(self, network: Network, weights: np.ndarray) -> bool:
        """Whether every resistance is near enough under these weights (e,)."""
        return bool(np.abs(self.errors(network.solver(weights)(self.sources))).max() < NEAR_ENOUGH)

    def misfit(self, network: Network, weights: np.ndarray, potentials: np.ndarray) -> Misfit:
        errors = self.errors(potentials)
        found = np.where(self._pairs, self.targets, 1) * np.exp(errors)
        # The more pairs there are, the harder one bad pair has to pull against the mean.
        growth = (errors / WORST_PAIR_SCALE) ** 2 / np.sqrt(self._per_pair)
        value = (errors**2 * (1 + growth)).sum() * self._per_pair
        by_resistance = (2 + 4 * growth) * errors / found * self._per_pair
        return Misfit(float(value), self._by_potential(by_resistance))

    def influence(self, network: Network, weights: np.ndarray, potentials: np.ndarray) -> np.ndarray:
        """Each link's share of the power that a pair's current dissipates, summed over the pairs."""
        inverses = self._pairs / np.where(self._pairs, self.targets, 1) * self._per_pair
        mixing = (np.diag(inverses.sum(axis=1)) - inverses)[:-1, :-1]
        return np.abs(weights * network.drop_products(potentials @ (2 * mixing), potentials))

    def softness(self, potentials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count = len(self.groups)
        true = self.targets[np.arange(count), self.references]
        found = self.measured(potentials)[np.arange(count), self.references]
        known = (true > 0) & (found > 0)
        votes = np.zeros(potentials.shape)
        votes[self.groups, np.arange(count)] = known / count
        return np.log(np.divide(found, true, out=np.ones(count), where=known)), votes

    def _by_potential(self, by_resistance: np.ndarray) -> np.ndarray:
        """The transpose of `measured`, applied to a symmetric array."""
        by_response = 2 * (np.diag(by_resistance.sum(axis=1)) - by_resistance)[:-1, :-1]
        found = np.zeros(self.sources.shape)
        found[self.groups] = by_response
        return found

    @cached_property
    def _pairs(self) -> np.ndarray:
        return self.targets > 0

    @cached_property
    def _per_pair(self) -> float:
        return 1 / max(int(self._pairs.sum()), 1)


def resistances_from(responses: np.ndarray) -> np.ndarray:
    """(t + 1, t + 1) resistances, the ground last, from the potential (t, t) at terminal i under load j."""
    padded = np.pad(responses, (0, 1))
    own = padded.diagonal()
    return own[:, None] + own - padded - padded.T
