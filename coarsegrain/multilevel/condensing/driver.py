"""The main process's part in `slow_modes`: it joins what the shards leave, and solves the small problem.

The shards' remainders and the links between shards make one network, which is reduced twice more. The first
reduction leaves one node for each cell, and the second leaves the `MODE_NODES` nodes on which an eigensolver
finds the modes. Those are extended back to the joined network, and corrected there by one step of inverse
iteration. The same two factors later solve for the residuals that the shards send.
"""

import numpy as np
import scipy.linalg as la

from coarsegrain._util.run_log import recording
from coarsegrain.linalg.algebra import laplacian, plus_diagonal
from coarsegrain.linalg.eigen.modes import find_modes
from coarsegrain.linalg.kron.factor import (
    Factor,
    extended,
    inherited,
    longest_wait,
    passed_on,
    solved,
    swept_energies,
)
from coarsegrain.linalg.kron.network import WIDTH, Network, gram_matrices, link_matrix, residuals
from coarsegrain.linalg.kron.reduction import reduced
from coarsegrain.linalg.pencil import Pencil, Selection
from coarsegrain.linalg.potentials import balanced, potentials
from coarsegrain.multilevel.condensing import shard

MODE_NODES = 3000
"""The nodes on which the modes are first found. With half as many, the last modes of a road map or a solid
mesh are too rough for one correction. More slow the small eigen step down."""
SINGLE_ROUNDING = 1e-14
"""The energy of the rounding in a single-precision vector of unit size, for each unit of weight."""
NEGLIGIBLE = 1e-3
"""Single precision is used if that rounding adds less than this share to every rate. With much more, the
rounding would show in the rates. With much less, more runs would take twice the memory for their vectors."""


class Unsuited(Exception):
    """The method's own check failed. The message completes "because ..."."""


def rayleigh_ritz(
    energy: np.ndarray, mass: np.ndarray, rough_rates: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For Xᵀ K X and Xᵀ diag(masses) X: the Ritz values, and the mixtures of X's columns at unit norm."""
    # A shift to the middle of the rates keeps both ends accurate, even if they are many decades apart.
    shift = np.sqrt(rough_rates[0]) * np.sqrt(rough_rates[-1])
    try:
        mixing = la.eigh(mass, energy / shift + mass)[1][:, ::-1]
    except ValueError:  # LinAlgError is one, and so is the refusal of a number that is not finite
        raise Unsuited("its rates span too many decades") from None
    mixing /= np.sqrt(np.einsum("ik,ik->k", mixing, mass @ mixing))
    return np.einsum("ik,ik->k", mixing, energy @ mixing), mixing


class Driver:
    """The shards' remainders as one network of j nodes, and the rough modes X on those.

    Attributes:
        places: (j,) the joined nodes' places in the layout.
        border: The links between shards, without masses.
        seeds: (j,) the cell that each joined node starts.
        values, rates, energies: The panel X (j, WIDTH), whose mean squares are 1; its rates; and the diagonal
            of Xᵀ K X.
        unit: A typical weight.
        wait: A bound on the time to reach a node that was never eliminated.
    """

    def __init__(self, remainders: list[shard.Remainder], cell_count: int, seed: int) -> None:
        self.places = np.concatenate([each.places for each in remainders])
        self.firsts = np.cumsum([0, *(len(each.places) for each in remainders)])
        self.border, joined = self._joined(remainders)
        network = joined
        volume = sum(each.volume for each in remainders) + self.border.weights.sum()
        self.unit = float(volume / len(self.places))

        self.factors: list[Factor] = []
        self.wait = max(each.wait for each in remainders)
        for goal in (cell_count, MODE_NODES):
            factor, left = reduced(network, goal, np.zeros(len(network.masses), bool), seed)
            self.wait += longest_wait(factor, network.masses)
            self.factors.append(factor)
            network = left
        self.seeds = inherited(self.factors[0], np.arange(len(self.factors[0].left)))

        self.pencil = _pencil_of(network)
        with recording():  # what the solver notes of the small network is not news
            modes = find_modes(self.pencil, Selection(WIDTH, widen=False, tolerance=1e-3), seed=seed)
        if len(modes.rates) < WIDTH:
            raise Unsuited("too few of its modes could be found")
        self.rates, self.shapes = modes.rates, modes.vectors / np.sqrt(network.masses @ modes.vectors**2)

        # A mode may be wholly on a light part, so its size there bounds the rounding.
        peaks = np.abs(self.shapes).max(axis=0)
        is_single_enough = np.all(SINGLE_ROUNDING * volume * peaks**2 <= NEGLIGIBLE * self.rates)
        self.values = (self.shapes / peaks).astype(np.float32 if is_single_enough else np.float64)
        for factor in reversed(self.factors):
            self.values = extended(factor, self.values)
        self._improve_on(joined)

    def split(self, joined: np.ndarray) -> list[np.ndarray]:
        """Each shard's rows of an array on the nodes that the shards left."""
        return np.split(joined, self.firsts[1:-1])

    def corrections(self, sent: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
        """From the second round: Z on the joined nodes, and the energy of each column over that of X's."""
        arrivals, energies = zip(*sent, strict=True)
        loads = np.concatenate(arrivals)
        loads += residuals(self.border, self.values, self.rates, self.unit)
        found, energy = self._solved(loads)
        return found, (energy + sum(energies)) / self.energies

    def _improve_on(self, joined: Network) -> None:
        """Correct X on the joined network, as the later rounds do on the full one. It costs no round."""
        self.values -= self._solved(residuals(joined, self.values, self.rates, self.unit))[0]
        self.rates, mixing = rayleigh_ritz(*gram_matrices(joined, self.values, self.unit), self.rates)
        scale = np.sqrt(joined.masses.sum())
        self.values = self.values @ (scale * mixing).astype(self.values.dtype)
        self.energies = scale**2 * self.rates

    def _solved(self, loads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """K̃⁻¹ R without its part along the modes, and the energy of each column. It overwrites R."""
        swept, energy = [], np.zeros(WIDTH)
        for factor in self.factors:
            swept.append(loads)
            loads = passed_on(factor, loads)
            energy += swept_energies(factor, swept[-1], self.unit)

        # Rayleigh–Ritz will mix the modes themselves, and their part could swamp the rest.
        weighted = self.pencil.weights[:, None] * self.shapes
        loads = balanced(self.pencil, self.unit * loads.astype(float))
        loads -= weighted @ (self.shapes.T @ loads)
        found = potentials(self.pencil, loads)
        found -= self.shapes @ (weighted.T @ found)
        energy += np.einsum("ik,ik->k", loads, found)

        for factor in reversed(self.factors):
            found = solved(factor, swept.pop(), found, self.unit)
        return found, energy

    def _joined(self, remainders: list[shard.Remainder]) -> tuple[Network, Network]:
        """The links between shards as a network without masses, and all that the shards left."""
        tails, heads, weights = map(np.concatenate, zip(*(each.border for each in remainders), strict=True))
        tails, heads = (np.searchsorted(self.places, ends).astype(np.int32) for ends in (tails, heads))
        border = Network(tails, heads, weights, np.zeros(len(self.places)), np.zeros(len(self.places)))
        parts = [
            each.network._replace(tails=each.network.tails + first, heads=each.network.heads + first)
            for each, first in zip(remainders, self.firsts.tolist(), strict=False)
        ]
        parts.append(border._replace(masses=np.empty(0), ground=np.empty(0)))
        return border, Network(*map(np.concatenate, zip(*parts, strict=True)))


def _pencil_of(network: Network) -> Pencil:
    stiffness = laplacian(link_matrix(*network[:3], len(network.masses)))
    if not network.ground.any():
        return Pencil(stiffness, network.masses, True, "smallest", conserving=True)
    return Pencil(
        plus_diagonal(stiffness, network.ground), network.masses, True, "smallest", ground=network.ground
    )
