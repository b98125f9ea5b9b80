"""How far heat between groups differs on the full network and on the small one.

With Q̂ the groups' indicators at unit weighted norm, H = Q̂ᵀ W exp(−t W⁻¹K) Q̂ says how much of the heat of
each group is in each other at time t. The *diffusion error* is ‖H − H̃‖ / ‖H − H∞‖ in the Frobenius norm, at
the slowest relaxation time t = 1 / λ₁. H∞ is the even temperature at the end, which any model gets right.

The sum runs over all modes. On a mesh, all but the slowest few have died out by then, so the modes that the
eigen step found give H. Where slow modes are crowded, as on a star or a social graph, they do not, and the
network itself is run (`linalg/heat.py`).
"""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from coarsegrain.linalg.heat import heat_in_groups
from coarsegrain.linalg.pencil import Pencil
from coarsegrain.linalg.potentials import floating

NEGLIGIBLE = 2e-3
"""The share of H − H∞ that the unknown modes may hold. The error is graded from 3%, and shown to a tenth."""
ACCURACY = 2e-5
"""Of a run of the network. It is relative to the start, of which only a hundredth may be left to compare."""
PROBES = 16
"""The width of each of the three blocks that estimate a norm. With half as many, the estimate of a
many-sided error is a tenth off."""
SETTLED = 0.05
"""The first block is enough if the standard error of its squared norms is below this share. That is so where
the error is spread over very many groups. With much more, a figure could be a fifth off."""
MOST_EXACT_GROUPS = 400
"""Up to this many groups, a kernel that is known by its modes is formed whole. It is dense, so a much higher
limit costs time and memory as the square. Beyond it the error is only estimated."""


class GroupHeat:
    """The kernel H(t), (m, m), of one network as an operator.

    Args:
        pencil: A symmetric network of n nodes, with or without links to ground.
        labels: (n,) each node's group. For the small network these are 0, 1, ..., m − 1.
        rates: (k,) its slowest rates above 0, in order.
        averages: (m, k) the group averages of their modes, each at unit weighted norm beforehand.
    """

    def __init__(self, pencil: Pencil, labels: np.ndarray, rates: np.ndarray, averages: np.ndarray) -> None:
        self.pencil, self.labels, self.rates = pencil, labels, rates
        self.roots = np.sqrt(np.bincount(labels, pencil.weights))[:, None]
        self.shapes = self.roots * averages

    @cached_property
    def zero_modes(self) -> sp.csr_array:
        """(m, c) the even temperature of each ungrounded component, seen from the groups."""
        parts, weights = self.pencil.components, self.pencil.weights
        overlaps = sp.csr_array((weights, (self.labels, parts)) if parts.any() else self.roots**2)
        scales = floating(self.pencil) / np.sqrt(overlaps.sum(axis=0))
        return sp.csr_array(sp.diags_array(1 / self.roots[:, 0]) @ overlaps @ sp.diags_array(scales))

    def modes_suffice(self, time: float) -> bool:
        """Whether the unknown modes, which are all faster than the last known one, have died out."""
        unknown = len(self.labels) - len(self.rates) - int(floating(self.pencil).sum())
        if unknown <= 0 or not len(self.rates):
            return bool(unknown <= 0)
        bound = np.exp(-time * self.rates[-1]) * np.sqrt(min(unknown, len(self.roots)))
        return bool(bound <= NEGLIGIBLE * self.norm_of_modes(time))

    def norm_of_modes(self, time: float) -> float:
        """The Frobenius norm of the known modes' part of H."""
        decay = np.exp(-time * self.rates)
        return float(np.sqrt(decay @ (self.shapes.T @ self.shapes) ** 2 @ decay))

    def of_modes(self, probes: np.ndarray, time: float) -> np.ndarray:
        """The known modes' part of H X, for X (m, p)."""
        return self.shapes @ (np.exp(-time * self.rates)[:, None] * (self.shapes.T @ probes))

    def at_the_end(self, probes: np.ndarray) -> np.ndarray:
        """H∞ X."""
        return self.zero_modes @ (self.zero_modes.T @ probes)

    def applied(self, probes: np.ndarray, times: np.ndarray) -> np.ndarray:
        """(T, m, p) H X at each of the increasing times."""
        if self.modes_suffice(times[0]):
            return self.at_the_end(probes) + np.array([self.of_modes(probes, time) for time in times])
        return self.roots * heat_in_groups(self.pencil, self.labels, probes / self.roots, times, ACCURACY)


def diffusion_error(full: GroupHeat, small: GroupHeat, time: float, seed: int) -> float:
    """‖H − H̃‖ / ‖H − H∞‖ at one time. It is 1 if the groups show nothing of the diffusion.

    Args:
        full, small: H and H̃, on the same m groups.
        time: Positive, in the unit of the reciprocal rates.
        seed: For the random probes that estimate the norms where m is large.
    """
    size, times = len(full.roots), np.array([time])

    def run(probes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        true = full.applied(probes, times)[0]
        return true - small.applied(probes, times)[0], true - full.at_the_end(probes)

    is_cheap = size <= MOST_EXACT_GROUPS and full.modes_suffice(time) and small.modes_suffice(time)
    if is_cheap or size <= 3 * PROBES:
        errors, signals = run(np.eye(size))
        error, signal = np.sum(errors**2), np.sum(signals**2)
    else:
        # Random probes estimate the norms (Hutchinson 1990). If a few directions dominate, the probes
        # disagree. Those directions then count exactly, and new probes estimate the rest (Hutch++; Meyer,
        # Musco, Musco and Woodruff 2021). The known modes' part of the signal needs no estimate.
        first, second = np.random.default_rng(seed).choice([-1.0, 1.0], (2, size, PROBES)) / np.sqrt(PROBES)
        probes = first
        errors, signals = run(probes)
        if not (_is_settled(errors) and _is_settled(signals)):
            basis = np.linalg.qr(errors)[0]
            probes = np.hstack([basis, second - basis @ (basis.T @ second)])
            errors, signals = run(probes)
        error = np.sum(errors**2)
        unknown_part = np.sum(signals**2) - np.sum(full.of_modes(probes, time) ** 2)
        signal = full.norm_of_modes(time) ** 2 + max(unknown_part, 0)
    return float(np.sqrt(error / signal)) if signal > ACCURACY**2 else 1.0


def _is_settled(images: np.ndarray) -> bool:
    """Whether the squared norms of the probes' images (m, p) agree well enough for their sum to be
    trusted."""
    squares = np.sum(images**2, axis=0)
    return bool(squares.std(ddof=1) / np.sqrt(len(squares)) <= SETTLED * squares.mean())


def cooling_curves(
    full: GroupHeat, small: GroupHeat, groups: np.ndarray, time: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """How fast some groups lose their heat, on both networks.

    Args:
        full, small: H and H̃, on the same groups.
        groups: (k,) the groups that are heated, each in a run of its own.
        time: The curves span at most a factor of 16, which includes this time.

    Returns:
        The times (T,), and for the full and the small network (k, T) the share of its heat that each group
        holds.
    """
    times = time * np.geomspace(1 / 4, 4, 9)
    if full.modes_suffice(time):  # then a picture is not worth a run of the full network
        is_known = [full.modes_suffice(each) for each in times]
        times = times[is_known]
    else:  # and later times would make that run longer than the experiment's
        times = times / 4
    starts = np.zeros((len(full.roots), len(groups)))
    starts[groups, np.arange(len(groups))] = 1
    true, predicted = (
        each.applied(starts, times)[:, groups, np.arange(len(groups))] for each in (full, small)
    )
    return times, true.T, predicted.T
