"""Weights for diffusion: the small network gets the full one's slow modes, and its terminals' resistances.

This is an inverse eigenvalue problem on a fixed pattern of links. A mode v of rate λ is the steady potential
under the load λ W v, where W holds the masses. So the weights are first fitted by least squares, to make the
small network answer each such load with the mode's group averages (`fit.py`). That needs solves but no
eigenvectors, and is smooth even where rates cross. Newton steps then correct the rates themselves
(`rates.py`).

*Terminals* are nodes that the user named, and that stay groups of their own. Their resistances join the fit
as a further aim. The Newton steps are then left out, since they would spoil those.
"""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.threads import using_threads
from coarsegrain.calibration.aims import Aim, Potentials, Resistances
from coarsegrain.calibration.fit import least_squares
from coarsegrain.calibration.loads import GroupedNetwork
from coarsegrain.calibration.network import Network
from coarsegrain.calibration.rates import newton_step, with_rates
from coarsegrain.linalg.potentials import centred, potentials

RESOLVED = 0.5
"""A mode is fitted only if its group averages hold this share of its squared norm. Below it, the averages are
more the shape of other modes than its own."""
STEADY_LOADS = 24
"""The steady loads on a grounded network. With a few, most links would still go unseen, and each costs a
solve."""
MODE_STEPS = 60
"""The fit to modes has usually levelled off by then, and Newton steps finish the rates."""
RESISTANCE_STEPS = 200
"""Near terminals are ruled by links that the modes hardly strain, so that fit converges far more slowly."""
THREADED_SIZE = 5000
"""The solves of a smaller network end before a thread wakes."""


def fitted_links(
    links: sp.csr_array, masses: np.ndarray, rates: np.ndarray, averages: np.ndarray, seed: int = 0
) -> tuple[sp.csr_array, np.ndarray]:
    """`mode_weights` for a network without a ground, whose summed `links` (m, m) are a symmetric matrix.

    Returns the fitted links, on the same pattern but for the diagonal, and the indices of the fitted modes.
    """
    network = Network.of(links, masses)
    weights, modes = mode_weights(network, rates, averages, seed=seed)
    return network.links(weights), modes


def mode_weights(
    network: Network,
    rates: np.ndarray,
    averages: np.ndarray,
    resistances: Resistances | None = None,
    steady: Potentials | None = None,
    seed: int = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """Positive weights with which the network of m groups has the full network's slow modes.

    Args:
        network: The groups' network, with summed weights.
        rates: (k,) the λ of the full network's modes K v = λ W v.
        averages: (m, k) the modes' group averages, each mode scaled to vᵀ W v = 1 beforehand.
        resistances: Resistances between terminals to match as well.
        steady: Steady potentials to match as well.
        seed: For the eigensolver of a large network.

    Returns:
        The weights (e,), and the indices of the modes that were fitted.
    """
    held = network.masses @ averages**2
    modes = np.flatnonzero((held > RESOLVED) & (rates > 0))
    modes = modes[np.argsort(rates[modes], kind="stable")]
    rates, shapes = rates[modes], averages[:, modes] / np.sqrt(held[modes])

    # Only the components that a mode or a terminal reaches take part.
    reach = network.masses * (shapes**2).sum(axis=1)
    if resistances:
        reach[resistances.groups] = 1
    if steady:
        reach += steady.sources.any(axis=1)
    reached = (np.bincount(network.parts, reach) > 1e-6)[network.parts]
    weights, links = network.summed.copy(), reached[network.tails]
    if not links.any():
        return weights, modes
    part, shapes = network.among(reached), shapes[reached]
    aims: list[Aim] = [Potentials.of_modes(part.masses, rates, shapes, 1 - held[modes])] if len(modes) else []
    if steady:
        aims.append(Potentials(steady.sources[reached], steady.targets[reached], steady.norms[reached]))
    if resistances:
        groups = (np.cumsum(reached) - 1)[resistances.groups]
        resistances = replace(resistances, groups=groups, sources=resistances.sources[reached])
        aims.append(resistances)

    with using_threads(1) if network.size < THREADED_SIZE else nullcontext():
        if resistances:  # the last per cent of the rates would cost as much in what the user asked for
            weights[links] = _with_resistances(part, aims, resistances)
        elif part.can_be_factorised:
            weights[links] = with_rates(part, least_squares(part, aims, MODE_STEPS), rates, shapes, seed)
        elif len(modes):  # the energies of the shapes stand in for their responses
            weights[links] = with_rates(
                part, newton_step(part, part.summed, shapes, rates), rates, shapes, seed
            )
    return weights, modes


def _with_resistances(network: Network, aims: list[Aim], resistances: Resistances) -> np.ndarray:
    """Weights for all the `aims`. In a conflict the resistances win, since the user named their nodes."""
    are_met = partial(resistances.are_met, network)
    weights = least_squares(network, aims, RESISTANCE_STEPS, is_done=are_met)
    if are_met(weights):
        return weights
    return least_squares(
        replace(network, summed=weights), [resistances], RESISTANCE_STEPS // 4, is_done=are_met
    )


def rescaled_where_idle(full: GroupedNetwork, averages: np.ndarray, seed: int) -> Network | None:
    """The network of the groups, with one factor on the weights of each component that no kept mode reaches.

    The modes of a batch of graphs all lie on a few of them. Each of the others is scaled by how much too
    stiffly it responds to random loads, which are smoothed by two solves so that groups can follow them.

    Args:
        full: The network and its m groups.
        averages: (m, k) the group averages of the kept modes.
        seed: For the loads.

    Returns:
        `full.quotient` with new summed weights, or None if there is no such component.
    """
    pencil, quotient = full.pencil, full.quotient
    parts = quotient.parts
    is_divided = (np.bincount(parts) > 1) | ~quotient.floating
    idle = (np.bincount(parts, full.masses * (averages**2).sum(axis=1)) < 1e-6) & is_divided
    if not idle.any() or not pencil.components.any():
        return None
    weights = pencil.weights[:, None]
    noise = np.random.default_rng(seed).standard_normal((len(full.labels), 4))
    fields = centred(pencil, noise * idle[parts[full.labels], None])
    for _ in range(3):
        currents = weights * fields
        fields = potentials(pencil, currents)
        sizes = np.bincount(pencil.components, np.abs(fields).sum(axis=1)).clip(1e-300)
        currents, fields = (each / sizes[pencil.components, None] for each in (currents, fields))
    currents, means = full.sums @ currents, full.means @ fields

    def by_component(products: np.ndarray) -> np.ndarray:
        return np.bincount(parts, products.sum(axis=1))

    found = by_component(currents * quotient.solver(quotient.summed)(currents))
    true = by_component(currents * means)
    held = by_component(full.masses[:, None] * means**2)
    whole = by_component(full.sums @ (weights * fields**2))
    known = idle & (held > RESOLVED * whole) & (found > 0) & (true > 0)
    factors = np.divide(found, true, out=np.ones(len(idle)), where=known)
    return replace(quotient, summed=quotient.summed * factors[parts[quotient.tails]])
