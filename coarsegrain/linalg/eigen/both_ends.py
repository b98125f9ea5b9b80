"""The eigenvalues of largest modulus of a real symmetric matrix.

Its spectrum lies on a line, so they are at its two ends. For a random walk these are the slow modes, near 1,
and the modes that alternate, near −1. A method solves the likelier end first. That sets a limit which a mode
at the other end must pass in order to count, and a cheap test usually proves that none does: the signs of the
pivots in `shift_invert`, and the Collatz–Wielandt bound in `lobpcg`.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from coarsegrain.linalg.eigen.problem import BLURRED, TIE, Eigenproblem, Solution, Solver


def both_ends(
    problem: Eigenproblem, at_end: Solver, beyond: Callable[[Eigenproblem, float], Solution]
) -> Solution:
    """The modes of largest |λ|, from a method that finds those at one end.

    Args:
        problem: A real symmetric problem whose aim is "modulus".
        at_end: Solves a problem whose aim is "smallest" or "largest".
        beyond: Given such a problem and a rate, gives at least its leading modes that lie past that rate.
    """
    centre = -problem.pencil.origin / problem.pencil.sign  # the rate at which λ is 0
    side = _likelier_side(problem)
    near = at_end(_at_side(problem, side))
    outwards = side * (near.rates.real - centre)
    # The modes found may reach past the centre, as a star's do, and must not be found again.
    reach = np.abs(outwards).min() if outwards.min() > 0 else -outwards.min()
    far = beyond(_at_side(problem, -side), centre - side * reach)
    innermost = near.rates[outwards.argmin()].real
    margin = 10 * TIE * max(abs(innermost), BLURRED * problem.radius)
    return near + far[side * (innermost - far.rates.real) > margin]


def side_of(problem: Eigenproblem) -> int:
    """1 if the problem aims at the largest rates, and otherwise −1."""
    return 1 if problem.aim == "largest" else -1


def _at_side(problem: Eigenproblem, side: int) -> Eigenproblem:
    return replace(problem, aim="largest" if side > 0 else "smallest", tolerance=None)


def _likelier_side(problem: Eigenproblem) -> int:
    """The side of the rates on which λ is positive, unless the mean eigenvalue is clearly negative."""
    pencil = problem.pencil
    mean = pencil.eigenvalues(np.mean(problem.diagonal / problem.weights))
    positive_side = 1 if pencil.sign > 0 else -1
    return -positive_side if mean < -BLURRED * problem.radius else positive_side
