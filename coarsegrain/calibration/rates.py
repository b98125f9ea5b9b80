"""Newton steps that give a small network the slowest rates of the full one.

A rate μ with the vector u, at unit weighted norm, is the sum over the links of weight · (drop of u)². So
∂ log μ / ∂ log weight is that link's share of the sum. There are far more links than rates, and each step is
the least change of the log-weights that meets the linearised equations.
"""

import numpy as np

from coarsegrain.calibration.aims import SHIFT
from coarsegrain.calibration.network import Network
from coarsegrain.linalg.chunks import summed

NEWTON_STEPS = 10
"""Two or three usually suffice. The rest are for modes that change places, and for steps that overshoot."""
STALLED = 0.9
"""The steps stop once one leaves this share of the misfit. With less they give up on twin modes, which
converge slowly at first. With more they bend the shapes for rates that the groups cannot have."""
LOOKAHEAD = 6
"""Further modes that the steps watch. With none, a mode that was not fitted can sink among those that
were."""
CLOSE = 1e-4
"""The relative shift at which the steps stop. The full network's rates are hardly known better."""


def with_rates(
    network: Network, weights: np.ndarray, rates: np.ndarray, shapes: np.ndarray, seed: int
) -> np.ndarray:
    """The `weights` (e,) after Newton steps towards the ascending `rates` (k,), taken while they help.

    The modes nearest the span of `shapes` (m, k) get the rates. Any other that has sunk among them is lifted
    clear.
    """
    if not len(rates):
        return weights
    best, least, vectors, count = weights, np.inf, shapes, len(rates)
    for step in range(NEWTON_STEPS + 1):
        found, vectors = network.modes(weights, count + LOOKAHEAD, rates[0], vectors, CLOSE / 4, seed)
        if not len(found):
            break
        nearness = (((vectors * network.masses[:, None]).T @ shapes) ** 2).sum(axis=1)
        partners = np.sort(np.argsort(-nearness, kind="stable")[:count])
        wanted = np.maximum(found, rates[-1])
        wanted[partners] = rates[: len(partners)]
        # A link may have become so faint that a rate is lost in rounding.
        misfit = np.sqrt(np.sum(np.log(wanted / found) ** 2) / count) if found.min() > 0 else np.inf
        if not misfit < least:  # too long a step: go back half the way
            weights = np.sqrt(weights) * np.sqrt(best)
            continue
        has_stalled = misfit > max(least - 0.1, STALLED * least)
        best, least = weights, misfit
        if misfit < CLOSE or has_stalled or step == NEWTON_STEPS:
            break
        moved = np.union1d(partners, np.flatnonzero(wanted > found))
        weights = newton_step(network, weights, vectors[:, moved], wanted[moved], found[moved])
    return best


def newton_step(
    network: Network,
    weights: np.ndarray,
    shapes: np.ndarray,
    wanted: np.ndarray,
    present: np.ndarray | None = None,
) -> np.ndarray:
    """The weights (e,) after one step that moves the energies uᵀ K u of `shapes` (m, k) to `wanted` (k,).

    `present` (k,) are their energies now, if an eigensolver gave them more accurately than a sum would.
    """
    count = len(weights)

    def energies(links: slice) -> np.ndarray:
        return weights[links, None] * (network.incidence[links] @ shapes) ** 2

    totals = summed(lambda links: energies(links).sum(axis=0), count).clip(1e-300)
    # A link that a slow mode strains yields little, so that the slowest modes keep their shapes best.
    care = (wanted / wanted.max() + SHIFT) ** -1.5
    strain = weights * network.drop_products(shapes * (care / totals), shapes)
    give = 1 / (strain + 0.01 * care.sum() / count)

    def couplings(links: slice) -> np.ndarray:
        shares = energies(links) / totals
        return shares.T @ (shares * give[links, None])

    normal = summed(couplings, count)
    normal += np.diag(1e-4 * normal.diagonal() + 1e-300)  # twin modes make it singular
    pulls = np.linalg.solve(normal, np.log(wanted / (totals if present is None else present)))
    change = give * weights * network.drop_products(shapes * (pulls / totals), shapes)
    return weights * np.exp(np.clip(change, -1, 1))
