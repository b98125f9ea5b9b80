"""The one fit: nonlinear least squares on the logarithms of a network's weights.

Each aim scores the potentials X = K⁻¹ F that its loads F set up. A change of link j's weight changes them by
−K⁻¹ cⱼ cⱼᵀ X, where cⱼ is its row of the incidence matrix. So if D is the misfit's derivative by X, its
derivative by that weight is −(cⱼᵀ K⁻¹ D) · (cⱼᵀ X): one more solve with the same factor gives the whole
gradient. This is the adjoint method. L-BFGS follows that gradient, and logarithms keep the weights positive.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from coarsegrain.calibration.aims import Aim
from coarsegrain.calibration.network import Network
from coarsegrain.linalg.factor.ordering import DENSE_SIZE

RIDGE = 1e-4
"""The pull of the weights towards their start. With much less, links that the loads hardly use drift, and
spoil the responses that were not fitted. With much more, the fitted ones are missed."""
GAIN = 0.004
"""The fit stops once its steps gain under this share of the misfit each. Less only costs time."""
STEPS_WATCHED = 5
"""The steps over which that gain is averaged. L-BFGS often has one poor step between good ones."""
WORK_PER_STEP = 3.3e7
"""Beyond this many operations a step, a large network gets fewer steps, so that the fit's time stays
level."""
LEAST_STEPS = 6
"""The first few steps gain the most, so every fit takes them."""
INFLUENCE_FLOORS = (0.03, 1e-3, 1e-5, 1e-3)
"""For each run of L-BFGS, the least influence that a link is taken to have, over the mean. The first keeps
idle links from drifting. A fit that is not done by then often needs a link that is still far too stiff to
have any."""
FARTHEST = 8.0
"""The largest change of a log-weight in one run. It keeps a trial step of the line search from
overflowing."""


def least_squares(
    network: Network,
    aims: Sequence[Aim],
    steps: int,
    kept: np.ndarray | None = None,
    is_done: Callable[[np.ndarray], bool] = lambda weights: True,
) -> np.ndarray:
    """The weights (e,) that lower the sum of the aims' misfits.

    Args:
        network: Its `summed` weights are the start.
        aims: What the network should do.
        steps: The most steps of L-BFGS.
        kept: (e,) the weight of each link that is not to change, which may be negative, and NaN on the rest.
        is_done: Says whether some weights will do. If not, L-BFGS starts again from them, and judges the
        links' influence anew. That frees a fit whose weights have to move by decades.
    """
    if not len(network.summed):
        return network.summed
    weights, softness = _rescaled(network, aims)
    is_free = np.ones(len(weights), bool) if kept is None else np.isnan(kept)
    weights = weights if kept is None else np.where(is_free, weights, kept)
    # The nearer the summed weights are to right, the less reason there is to move far from them.
    ridge = RIDGE / np.clip(softness**2 / 0.1, 0.01, 1)
    for floor in INFLUENCE_FLOORS:
        weights = _descended(network, aims, weights, is_free, ridge, floor, _affordable(steps, network, aims))
        if is_done(weights):
            break
    return weights


def _descended(
    network: Network,
    aims: Sequence[Aim],
    start: np.ndarray,
    is_free: np.ndarray,
    ridge: float,
    floor: float,
    steps: int,
) -> np.ndarray:
    """The weights after one run of L-BFGS."""
    influence = np.abs(sum(aim.influence(network, start, _response(network, start, aim)) for aim in aims))
    # A link that controls little may move far. This scaling is the preconditioner of L-BFGS.
    scale = is_free * (influence + floor * influence.mean() + 1e-300) ** -0.5

    def weights_at(point: np.ndarray) -> np.ndarray:
        return start * np.exp(np.clip(point * scale, -FARTHEST, FARTHEST))

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights = weights_at(point)
        value, by_weight = total_misfit(network, aims, weights)
        by_point = by_weight * weights * scale * (np.abs(point * scale) < FARTHEST)
        return value + ridge * point @ point, by_point + 2 * ridge * point

    return weights_at(_minimised(objective, np.zeros(len(start)), steps))


def total_misfit(network: Network, aims: Sequence[Aim], weights: np.ndarray) -> tuple[float, np.ndarray]:
    """The sum of the aims' misfits, and its derivative (e,) by the weights."""
    solvers = {shift: network.solver(weights, shift) for shift in {aim.shift for aim in aims}}
    value, by_weight = 0.0, np.zeros(len(weights))
    for aim in aims:
        solve = solvers[aim.shift]
        potentials = solve(aim.sources)
        misfit = aim.misfit(network, weights, potentials)
        value += misfit.value
        by_weight += misfit.by_weight - network.drop_products(solve(misfit.by_potential), potentials)
    return value, by_weight


def _response(network: Network, weights: np.ndarray, aim: Aim) -> np.ndarray:
    return network.solver(weights, aim.shift)(aim.sources)


def _rescaled(network: Network, aims: Sequence[Aim]) -> tuple[np.ndarray, float]:
    """The summed weights times one factor for each component, and the root mean square of the log-errors.

    A component whose responses are on average a third of the true ones gets a third of its weights.
    """
    logs, votes, squares = np.zeros(network.size), np.zeros(network.size), 0.0
    for aim in aims:
        softness, counts = aim.softness(_response(network, network.summed, aim))
        logs += counts @ softness
        votes += counts.sum(axis=1)
        squares += counts.sum(axis=0) @ softness**2
    means = np.bincount(network.parts, logs) / (np.bincount(network.parts, votes) + 1e-9)
    factors = np.exp(means)[network.parts[network.tails]]
    return network.summed * factors, float(np.sqrt(squares / max(votes.sum(), 1e-300)))


def _affordable(steps: int, network: Network, aims: Sequence[Aim]) -> int:
    if network.size <= DENSE_SIZE:
        return steps
    if not (factor := network.sparsity.cheap_factor):
        return max(LEAST_STEPS, steps // 10)
    loads = sum(aim.sources.shape[1] for aim in aims)
    work = factor.operations() + loads * (4.0 * factor.offsets[-1] + 100.0 * network.size)
    return int(np.clip(steps * WORK_PER_STEP / work, max(LEAST_STEPS, steps // 10), steps))


def _minimised(
    objective: Callable[[np.ndarray], tuple[float, np.ndarray]], start: np.ndarray, steps: int
) -> np.ndarray:
    from scipy.optimize import minimize  # a tenth of a second, which a run without a fit need not pay

    values: list[float] = []

    def stop_when_flat(intermediate_result: Any) -> None:
        values.append(intermediate_result.fun)
        if len(values) > STEPS_WATCHED:
            gain = values[-STEPS_WATCHED - 1] - values[-1]
            if gain < STEPS_WATCHED * GAIN * values[-1]:
                raise StopIteration

    options = {"maxfun": steps, "maxiter": steps, "ftol": 1e-14, "gtol": 1e-9}
    return minimize(objective, start, jac=True, method="L-BFGS-B", callback=stop_when_flat, options=options).x
