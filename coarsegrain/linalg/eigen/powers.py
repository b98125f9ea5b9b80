"""The modes of largest modulus where they crowd the rim of the spectrum, as on a random directed graph."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import scipy.linalg as la

from coarsegrain._util.errors import ConvergenceError
from coarsegrain.linalg.eigen.krylov import Operator, krylov_schur
from coarsegrain.linalg.eigen.problem import Eigenproblem, Modes

POWER = 15
"""Odd, so that λ and −λ stay apart."""


def outermost_by_modulus(problem: Eigenproblem, operator: Operator) -> Modes:
    """`operator` is real and gives rates. A power is less accurate on slow rates, so it comes second."""
    plain = partial(krylov_schur, problem, operator, width=2, depth=20)
    with suppress(ConvergenceError):
        return plain(steps=600)
    with suppress(ConvergenceError):
        return _through_a_power(problem, operator)
    return plain(steps=5000)


def _through_a_power(problem: Eigenproblem, operator: Operator) -> Modes:
    """Iterate on M^POWER, which has the same vectors and wider gaps."""
    origin, sign = problem.pencil.origin, problem.pencil.sign

    def apply(block: np.ndarray) -> None:
        for _ in range(POWER):
            stay = origin * block
            operator.apply(block)
            block *= sign
            block += stay

    def rates(values: np.ndarray) -> np.ndarray:
        return sign * (values.astype(complex) ** (1 / POWER) - origin)

    raised = replace(operator, apply=apply, rates=rates, scores=lambda v: -abs(v), tolerance=1e-10)
    vectors = krylov_schur(problem, raised, width=2, depth=40, steps=2000)[1]
    basis = la.orth(np.c_[vectors.real, vectors.imag], 1e-6)
    images = basis.T.copy()
    operator.apply(images)
    if operator.locked is not None:
        images -= np.outer(images @ operator.locked, operator.locked)
    projected = (images @ basis).T
    values, rotation = np.linalg.eig(projected)
    if la.norm(images.T - basis @ projected) > 1e-7 * np.abs(values).min():
        raise ConvergenceError("the modes of a power of the matrix are not accurate enough")
    return values, basis @ rotation
