"""The valid chains that share the pattern and the weights of L P Rᵀ."""

import numpy as np
import scipy.sparse as sp

from coarsegrain.linalg.closed_classes import TRANSIENT, off_diagonal
from coarsegrain.markov.chain import Chain


class FluxScaling:
    """Splits the flux between groups into what is exchanged both ways, and a net current.

    Scaling the exchange of any pair, or the whole current that circulates in the closed classes, leaves every
    group's inflow equal to its outflow. So each setting is a chain with the same stationary distribution,
    expected visits and absorption probabilities. A setting (p + 1,) holds the logarithms of those factors.
    """

    def __init__(self, lumped: Chain) -> None:
        self.weights, self.size, self.continuous = lumped.weights, lumped.size, lumped.continuous
        self.lumped, flux = lumped, -off_diagonal(lumped.stiffness)
        both_ways = flux.minimum(flux.T)
        pairs, net = sp.triu(both_ways, format="coo"), sp.coo_array(flux - both_ways)
        self.first, self.second, self.exchanged = pairs.row, pairs.col, pairs.data
        self.circulates = lumped.classes[net.row] != TRANSIENT
        self.net = net
        self.sources = np.r_[self.first, self.second, net.row]
        self.targets = np.r_[self.second, self.first, net.col]
        self.count = len(self.exchanged) + 1
        self.adjustable = len(self.exchanged) > 0 or self.circulates.any()

    def fluxes(self, settings: np.ndarray) -> np.ndarray:
        """(..., e) the flux from each of `sources` to its target, for settings (..., p + 1)."""
        factors = np.exp(settings)
        exchanged = self.exchanged * factors[..., :-1]
        current = self.net.data * np.where(self.circulates, factors[..., -1:], 1)
        return np.concatenate([exchanged, exchanged, current], axis=-1)

    def matrix(self, setting: np.ndarray) -> sp.csr_array:
        """P̃, or Q̃."""
        rates = self.fluxes(setting) / self.weights[self.sources]
        links = sp.csr_array((rates, (self.sources, self.targets)), shape=(self.size, self.size))
        leaving = links.sum(axis=1)
        return links + sp.diags_array(-leaving if self.continuous else np.maximum(1 - leaving, 0))

    def generators(self, settings: np.ndarray) -> np.ndarray:
        """(s, m, m) the generator of each of the settings (s, p + 1)."""
        generators = np.zeros((len(settings), self.size, self.size))
        rates = self.fluxes(settings) / self.weights[self.sources]
        np.add.at(generators, (np.arange(len(settings))[:, None], self.sources, self.targets), rates)
        groups = np.arange(self.size)
        generators[:, groups, groups] = -generators.sum(axis=2)
        return generators

    def slopes(self, setting: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """(k, p + 1) derivatives of yᵀ K u by the setting, for each pair of columns of `left` and `right`."""
        pairs = len(self.exchanged)
        terms = self.fluxes(setting)[:, None] * (right[self.sources] - right[self.targets])
        of_pairs = terms[:pairs] * (left[self.first] - left[self.second])
        of_current = self.circulates @ (terms[2 * pairs :] * left[self.net.row])
        return np.vstack([of_pairs, of_current]).T

    def directions(self, setting: np.ndarray) -> np.ndarray | None:
        """(p + 1, p + 1) the change of setting that stands for a unit change of each entry, if not that."""
        return None

    def feasible(self, setting: np.ndarray) -> np.ndarray:
        """The setting, lowered where a group would be left with a probability above 1."""
        if self.continuous:
            return setting
        pairs, setting = len(self.exchanged), setting.copy()
        circulating = np.bincount(self.net.row, self.net.data * self.circulates, self.size)
        if circulating.any():
            most = (self.weights[circulating > 0] / circulating[circulating > 0]).min()
            setting[-1] = min(setting[-1], max(np.log(most) - 1e-3, 0))
        fluxes = self.fluxes(setting)
        room = self.weights - np.bincount(self.net.row, fluxes[2 * pairs :], self.size)
        wanted = np.bincount(self.sources[: 2 * pairs], fluxes[: 2 * pairs], self.size)
        excess = np.log(np.maximum(wanted / np.maximum(room, 1e-16 * self.weights), 1))
        setting[:-1] -= np.maximum(excess[self.first], excess[self.second])
        return setting


class PeriodicFluxScaling(FluxScaling):
    """A periodic chain stays periodic only while no group can hold the walk for a step.

    So flux that one pair loses goes to the group's other pairs, by a factor for each group.
    """

    def __init__(self, lumped: Chain) -> None:
        super().__init__(lumped)
        self.restless = lumped.stiffness.diagonal() > (1 - 1e-12) * self.weights
        ends = np.zeros((self.count, self.size))
        ends[np.arange(self.count - 1), self.first] = ends[np.arange(self.count - 1), self.second] = 1
        self.ends = ends[:, self.restless]

    def directions(self, setting: np.ndarray) -> np.ndarray:
        slopes = self._outflow_slopes(setting)
        free = np.eye(self.count) - self.ends @ np.linalg.lstsq(slopes @ self.ends, slopes, rcond=1e-13)[0]
        free[:, -1] = 0
        return free

    def feasible(self, setting: np.ndarray) -> np.ndarray:
        for _ in range(8):  # Newton's method on the groups' factors
            excess = np.bincount(self.sources, self.fluxes(setting), self.size) / self.weights - 1
            slopes = self._outflow_slopes(setting) @ self.ends
            change = np.linalg.lstsq(slopes, excess[self.restless], rcond=1e-13)[0]
            setting = setting - self.ends @ np.clip(change, -1, 1)
        return super().feasible(setting)

    def _outflow_slopes(self, setting: np.ndarray) -> np.ndarray:
        exchanged = np.r_[self.fluxes(setting)[: self.count - 1], 0]
        return self.ends.T * exchanged / self.weights[self.restless, None]
