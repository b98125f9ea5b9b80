"""The leading modes of a matrix that can be factorised, by shift-and-invert (see `inverses`).

What is left to decide is where to put the shift.

- For the slow modes of a Laplacian it is 0. One inverse resolves six decades of rates, so faster modes come
  from a further inverse, shifted to just below them.
- For an end of any other symmetric spectrum it starts at Gershgorin's bound.
- In both cases the modes may turn out to be crowded far from the shift, as those of a wheel or of a
  repairable system are. The shift then moves up to them, which spreads their images out.
- Modes that may lie anywhere else are left to the search in `discs`.
"""

from dataclasses import replace

import numpy as np
import scipy.linalg as la

from coarsegrain.linalg.algebra import row_sums
from coarsegrain.linalg.eigen.balancing import weights_for_inverse
from coarsegrain.linalg.eigen.both_ends import both_ends, side_of
from coarsegrain.linalg.eigen.discs import DiscSearch, reach_of_better_modes
from coarsegrain.linalg.eigen.inverses import (
    TOO_NEAR,
    EndInverse,
    InteriorInverse,
    effort_for,
    shifted_factor,
)
from coarsegrain.linalg.eigen.krylov_schur import RANGE, Ritz, krylov_schur, rate_errors, two_sided
from coarsegrain.linalg.eigen.problem import Eigenproblem, Solution
from coarsegrain.linalg.factor.laplacian import Factor

SLOWEST = 1e-280
"""The shift that stands in for 0 where the inverse would overflow. Rates a million times smaller are given as
0. A smaller shift would take the factor's entries below the range of floating point."""
APPROACH = 0.05
"""A shift that moves up to crowded modes keeps this share of its distance. Rough Ritz values are not much
better than that, so a smaller share would overshoot; a larger one takes more factorisations."""
OSCILLATION_STEPS = 16
"""Enough to see a mode that stands out near the imaginary axis, which a disc then resolves."""
FAR = 0.25
"""If a better mode could lie beyond this share of the spectrum's width, as a walk's near −1 does, the matrix
itself is probed. It shows such modes better than any inverse on the near side, but nearer ones badly."""
MOST_MOVES = 6
"""After so many the distance is 1e-8 of what it was, and modes that are still crowded count as ties."""


def shift_invert(problem: Eigenproblem) -> Solution:
    """The modes that the problem aims at, converged fully whatever its tolerance.

    Args:
        problem: A local piece of n nodes, with any aim.

    Returns:
        k rates and their vectors (n, k), with estimates of their errors. A mode that may lead, but could not
        be resolved, comes with the condition NaN.

    Raises:
        ConvergenceError: If the matrix fills in too much to be factorised.
    """
    problem = replace(problem, tolerance=None) if problem.tolerance else problem
    if not isinstance(problem.aim, str):
        # A little off the rate, which may be an eigenvalue.
        shift = problem.aim + 1e-6 * (abs(problem.aim) or 1e-3 * problem.radius)
        return InteriorInverse(problem, complex(shift)).modes(problem, steps=1000)
    if problem.symmetric and problem.aim == "modulus":
        return both_ends(problem, _symmetric_end, _symmetric_beyond)
    if problem.symmetric:
        return _symmetric_end(problem)

    search = DiscSearch(problem)
    if not problem.wants_slow_modes:
        search.probe()
        return search.finished()
    # The least |μ| are not quite the least Re μ, so two more are found.
    existing = problem.size - 1 if problem.pencil.conserving else problem.size
    wider, inverse = _inverse_at_zero(replace(problem, count=min(problem.count + 2, existing)))
    search.add(_in_stages(wider, inverse), centre=0.0)
    inner, outer = search.discs[0].radius, reach_of_better_modes(problem, search.bar())
    if inner < outer and outer > FAR * problem.radius:
        search.probe()
    elif 0 < inner < outer:
        search.suspect_all(_oscillating(wider, inverse, np.sqrt(inner) * np.sqrt(outer)))
    return search.finished()


def slowest(problem: Eigenproblem) -> Solution:
    """A Laplacian's `problem.count` modes of least |μ|, slowest first, each right in relative terms."""
    return _in_stages(*_inverse_at_zero(problem))


def _oscillating(problem: Eigenproblem, inverse: EndInverse, frequency: float) -> Solution:
    """Rough modes of a directed Laplacian that score best, among those with |μ| of about this size.

    A mode that decays slowly but turns fast is hidden from the inverse at 0 by the slower ones, and from the
    matrix itself by the faster ones. The inverse at −frequency squeezes each of those two crowds into a
    point, and spreads the imaginary axis between them into a circle around its whole spectrum.
    """
    factor = shifted_factor(problem, -frequency, -1, inverse.factor)
    inverse = replace(inverse, factor=factor, shift=-frequency, unit=frequency, staged=False)
    operator = replace(inverse.operator(problem), scores=lambda values: problem.scores(inverse.rates(values)))
    wider = replace(problem, count=min(problem.count + 10, problem.size - 1), most=0)
    effort = effort_for(problem)._replace(steps=OSCILLATION_STEPS)
    return inverse.solution(problem, krylov_schur(wider, operator, effort), None)


def _in_stages(problem: Eigenproblem, inverse: EndInverse) -> Solution:
    """`slowest`, from the first inverse on."""
    pins = inverse.factor.pinned
    found = Solution.empty("shift-invert", problem.size)
    stage = _nearest(problem, inverse) if inverse.shift == 0 else _stage(problem, inverse, 0)
    while True:
        # A stage finds the modes of the earlier stages again, as one blurred cluster.
        new = stage[len(found) :] if len(found) else stage
        if len(stage) >= problem.count or -inverse.shift > problem.radius or not problem.converged(new).all():
            return found + new
        unresolved = abs(stage.rates[0] - inverse.shift) / RANGE
        # The last rates of the stage may tie with some that it left out, so the next stage takes them.
        found += new[np.abs(new.rates) <= 0.099 * unresolved]
        distance = max(unresolved / 100, _bound_on_the_next_rate(problem, found, pins))
        factor = shifted_factor(problem, -distance, -1, inverse.factor)
        inverse = replace(inverse, factor=factor, shift=-distance, unit=distance)
        stage = _stage(problem, inverse, len(found))


def _inverse_at_zero(problem: Eigenproblem) -> tuple[Eigenproblem, EndInverse]:
    """The first inverse of a Laplacian, and the problem that it belongs to, which may be rescaled."""
    pencil = problem.pencil
    if pencil.conserving:
        factor = pencil.grounded
        null = np.ones(problem.size) if pencil.hermitian else factor.null_vector()
    else:
        factor, null = pencil.factorise(problem.leak), None

    tiny_pivots = np.count_nonzero(factor.pivots < 1e-50 * problem.radius * pencil.weights.sum())
    if pencil.hermitian and tiny_pivots <= len(factor.pinned):
        unit = problem.radius  # this saves a solve, and nothing is near overflow
    else:
        unit = _least_rate(problem, factor)
    if unit >= 1e10 * SLOWEST:
        weights = pencil.weights if pencil.hermitian else weights_for_inverse(pencil.weights, factor, null)
        return problem, EndInverse(factor, 0.0, -1, unit, null, weights, staged=True)

    # Lift K and w alike, so that SLOWEST · w is clear of underflow.
    gain = 2.0**200
    pencil = replace(pencil, matrix=pencil.matrix * gain, weights=pencil.weights * gain)
    problem = replace(problem, pencil=pencil, leak=None if problem.leak is None else problem.leak * gain)
    factor = shifted_factor(problem, -SLOWEST, -1, factor)
    return problem, EndInverse(factor, -SLOWEST, -1, SLOWEST, null, pencil.weights, staged=True)


def _stage(problem: Eigenproblem, inverse: EndInverse, known: int) -> Solution:
    """The modes that one negative shift resolves, of which the first `known` are far slower than it."""
    found = inverse.solution(problem, *two_sided(problem, inverse.operator, effort_for(problem, known)))
    is_zero = np.abs(found.rates) < RANGE * SLOWEST
    return replace(found, rates=np.where(is_zero, 0, found.rates), errors=np.where(is_zero, 0, found.errors))


def _bound_on_the_next_rate(problem: Eigenproblem, found: Solution, pins: np.ndarray) -> float:
    """With one more node held at 0 for each mode, the slowest rate is at most the next, by interlacing."""
    pencil = problem.pencil
    if pencil.conserving and not len(pins):
        pins = pencil.grounded.pinned
    peaks = la.qr(found.vectors.T * problem.roots, mode="r", pivoting=True)[1][: len(found)]
    return _least_rate(problem, pencil.factorise(problem.leak, np.union1d(pins, peaks)))


def _least_rate(problem: Eigenproblem, factor: Factor) -> float:
    """A lower bound on the rates with the factor's pins: one over the longest mean time to get out."""
    if np.count_nonzero(factor.pivots) < problem.size - len(factor.pinned):
        return 0.0
    longest = factor.solve(problem.weights).max()
    return 1 / longest if 0 < longest < np.inf else 0.0


def _symmetric_end(problem: Eigenproblem) -> Solution:
    """The modes at one end of a real symmetric spectrum."""
    search = DiscSearch(problem)
    if problem.wants_slow_modes:
        search.add(slowest(problem), centre=0.0)
    else:
        search.add(_outermost(problem))
    return search.finished()  # this has work only if later modes are crowded and the first are not


def _symmetric_beyond(problem: Eigenproblem, limit: float) -> Solution:
    """`_symmetric_end`, unless positive pivots at the rate `limit` show that no mode lies past it."""
    side = side_of(problem)
    if side * limit > problem.radius or np.all(shifted_factor(problem, limit, side).pivots > 0):
        return Solution.empty("shift-invert", problem.size)
    return _symmetric_end(problem)


def _outermost(problem: Eigenproblem) -> Solution:
    pencil, side = problem.pencil, side_of(problem)
    spokes = row_sums(abs(pencil.matrix)) - np.abs(problem.diagonal)
    bounds = [side * float(np.max((side * problem.diagonal + spokes) / problem.weights))]
    if pencil.is_network and side < 0:
        bounds.insert(0, 0.0)  # negative links, such as a mesh's, often leave no negative rate
    for bound in bounds:
        shift = bound + side * 1e-10 * problem.radius
        factor = shifted_factor(problem, shift, side)
        if np.all(factor.pivots > 0):
            break
    null = np.ones(problem.size) if pencil.conserving else None
    inverse = EndInverse(factor, shift, side, problem.radius, null, problem.weights)
    found = _nearest(problem, inverse)

    # The bound may be a rate itself, as on a bipartite graph.
    first, last = np.abs(found.rates[[0, -1]] - shift)
    if first < TOO_NEAR * last and (further := inverse.moved(problem, shift + side * 10 * TOO_NEAR * last)):
        return _nearest(problem, further)
    return found


def _nearest(problem: Eigenproblem, inverse: EndInverse) -> Solution:
    """The modes nearest the inverse's shift. While they are crowded, the shift moves up to them."""
    effort = effort_for(problem)
    for _ in range(MOST_MOVES):
        right, left = two_sided(problem, inverse.operator, effort._replace(stop_if_crowded=True))
        if not right.crowded:
            return inverse.solution(problem, right, left)
        nearer = _approached(problem, inverse, right)
        if nearer is None:
            break
        inverse = nearer
    return inverse.solution(problem, *two_sided(problem, inverse.operator, effort))


def _approached(problem: Eigenproblem, inverse: EndInverse, rough: Ritz) -> EndInverse | None:
    """An inverse whose shift is much nearer these rough modes, if one can be had."""
    operator = inverse.operator(problem)
    rates, errors = operator.rates(rough.values), rate_errors(operator, rough)
    first = np.argmax(inverse.side * rates.real)
    distance = abs(rates[first].real - inverse.shift)
    # Seen from too near, complex rates would be ranked by their imaginary parts.
    gap = max(APPROACH * distance, errors[first], 2 * np.abs(rates.imag).max())
    while gap < distance / 2:
        if nearer := inverse.moved(problem, rates[first].real + inverse.side * gap):
            return nearer
        gap *= 3
    return None
