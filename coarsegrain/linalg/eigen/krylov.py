"""The leading modes of any matrix, from products alone: `krylov_schur` on the standard form itself.

A Krylov space finds the edge of a spectrum first, so this serves every aim but a rate in the interior. Its
steps grow with the root of the spectrum's width over the gap behind the last mode.

For the modes of largest modulus it iterates on a power of M instead. A power has the same vectors and wider
gaps, so it takes more products but fewer steps, and a step's orthogonalising costs more than ten products.
The rates then come from projecting the matrix itself on the vectors found (Rayleigh–Ritz).
A stiff rate matrix gets the same treatment, as a chain in discrete time (uniformisation).
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.linalg as la

from coarsegrain.linalg.algebra import plus_diagonal, product, scaled
from coarsegrain.linalg.blocks import Matrix
from coarsegrain.linalg.eigen.inverses import with_trivial_part
from coarsegrain.linalg.eigen.krylov_schur import Effort, Operator, Ritz, conditions, krylov_schur, two_sided
from coarsegrain.linalg.eigen.problem import BLURRED, ROUNDING, Eigenproblem, Solution
from coarsegrain.linalg.eigen.slow_rates import from_differences
from coarsegrain.linalg.teleportation import Teleportation

WIDTH, DEPTH = 2, 20
"""Of the basis. Two vectors are the fewest that notice a repeated eigenvalue. With fewer blocks, restarts
lose what was learnt of crowded modes; with more, orthogonalising takes longer."""
STEPS = 3000
"""A problem that needs many more would need minutes, and with far fewer, crowded modes would be left out."""
SPARE = 3
"""The further modes that are found of a uniformised chain. With fewer, the last that is wanted may be one of
a conjugate pair whose rank stays in doubt."""
EXPONENTS = (3, 7, 13, 31)
"""Primes, so that the modes of a periodic chain stay apart. Beyond the last, products are the main cost."""
LEAST_SHARE = 1e-2
"""Under a power, the last mode keeps this share of the first. Each decade less costs it a digit."""
FIRST_LOOK = 10
"""The steps that estimate the leading moduli, and so show how high a power the matrix can bear."""
PROBE_STEPS = 120
"""The most steps of a probe. Fewer do not see the rim of a ring's spectrum."""
PROBE_WORK = 5e7
"""The most entries that a probe multiplies, which takes about as long as a small factor."""


class Power(NamedTuple):
    """The operator (±M / unit) to this exponent. The unit is the largest |λ|, so that nothing underflows."""

    exponent: int
    unit: float


def krylov(problem: Eigenproblem, steps: int = STEPS) -> Solution:
    """The leading modes of any matrix, from products with it.

    Args:
        problem: A piece of n nodes, local or sharded, whose aim is an edge of the spectrum.
        steps: About the most blocks to multiply.

    Returns:
        k rates and their vectors (n, k), converged or not, with estimates of their errors.
    """
    if problem.aim == "smallest" and problem.stiff_and_directed and problem.local:
        return _uniformised(problem, steps)
    power = None
    if problem.aim == "modulus" and problem.local:
        first_look = krylov_schur(problem, _standard_form(problem), Effort(WIDTH, DEPTH, FIRST_LOOK))
        power = _highest_power(problem, first_look.values)
    if power is None:
        right, left = two_sided(problem, _standard_form, Effort(WIDTH, DEPTH, steps))
    else:
        effort = Effort(WIDTH, DEPTH, int(steps / power.exponent**0.5))
        right, left = two_sided(problem, partial(_raised, power=power), effort)
        right = _projected(problem, right)

    errors = right.residuals
    if problem.pencil.hermitian:  # a converged rate is then off by the residual squared
        errors = np.where(right.converged, 0, errors)
    vectors = with_trivial_part(problem, right.values, right.vectors / problem.roots[:, None])
    condition = conditions(problem.pencil.hermitian, right, left)
    found = Solution("krylov", right.values, vectors, errors + ROUNDING * problem.radius, condition)
    return _with_slow_rates(problem, found, right, left) if problem.laplacian else found


def _uniformised(problem: Eigenproblem, steps: int) -> Solution:
    """The slowest modes of a Laplacian A, as those of largest modulus of R − A, for a bound R on its rates.

    R − |R − μ| is at most Re μ, and nearly equal unless the mode turns fast. So a mode that was not found has
    a real part above the last such score, and the modes below that are surely the slowest.
    """
    pencil = replace(problem.pencil, origin=problem.radius, sign=-1.0, leading="modulus")
    count = min(problem.count + SPARE, problem.size - 1)
    chain = replace(problem, pencil=pencil, aim="modulus", count=count, most=max(problem.most, count))
    found = krylov(chain, steps)
    is_sure = (found.rates.real <= chain.scores(found.rates).max(initial=0)) | (count == problem.size - 1)
    return replace(found, conditions=np.where(is_sure, found.conditions, np.nan))


def rough_modes(problem: Eigenproblem, known: np.ndarray) -> Solution:
    """What a short run sees of the leading modes, and of ten more. `known` are rates that are among them."""
    power = _highest_power(problem, known) if problem.aim == "modulus" else None
    operator = _standard_form(problem) if power is None else _raised(problem, power)
    entries_a_step = problem.pencil.matrix.nnz * (1 if power is None else power.exponent)
    effort = Effort(WIDTH, DEPTH, int(np.clip(PROBE_WORK / entries_a_step, DEPTH, PROBE_STEPS)))
    wider = replace(problem, count=min(problem.count + 10, problem.size - 1), most=0)
    found = krylov_schur(wider, replace(operator, tolerance=1e-6, sizes=None), effort)
    if power is not None:
        found = _projected(problem, found)
    return Solution.of("krylov", (found.values, found.vectors / problem.roots[:, None]), found.residuals)


def _with_slow_rates(problem: Eigenproblem, found: Solution, right: Ritz, left: Ritz | None) -> Solution:
    """A Laplacian's modes, with the rates that rounding has blurred computed again from their vectors."""
    slow = np.abs(found.rates) < BLURRED * problem.radius
    if not slow.any() or not right.converged[slow].all():
        return found
    duals = right if left is None else _projected(problem.transposed(), left)
    same = np.argsort(np.abs(duals.values))[: slow.sum()]
    floor = ROUNDING * problem.radius / 4
    residuals = np.sqrt(right.residuals[slow] + floor) * np.sqrt(duals.residuals[same].max() + floor)
    gap = np.abs(found.rates).max() if slow.all() else np.abs(found.rates[~slow]).min()
    dual_vectors = duals.vectors[:, same] / problem.roots[:, None]
    return from_differences(problem, found[slow], dual_vectors, residuals, gap) + found[~slow]


def _highest_power(problem: Eigenproblem, rates: np.ndarray) -> Power | None:
    """The highest under which the last of these modes is not lost in the rounding of the first, if any."""
    moduli = np.sort(np.abs(problem.pencil.eigenvalues(rates)))[::-1][: problem.count]
    unit = max(moduli[0], 0.5 * abs(problem.pencil.origin))  # a chain's trivial mode leaves some rounding
    bearable = [each for each in EXPONENTS if unit and (moduli[-1] / unit) ** each > LEAST_SHARE]
    return Power(max(bearable), unit) if bearable else None


def _standard_form(problem: Eigenproblem) -> Operator:
    """The operator A, whose eigenvalues are the rates."""
    jumps = problem.teleportation.divided(problem.roots, problem.roots)
    apply = partial(_multiply, problem.standard(), jumps, 1)
    dtype = float if problem.real else complex
    hermitian = problem.pencil.hermitian
    return Operator(apply, dtype, hermitian, np.asarray, problem.scores, problem.trivial, inverse=False)


def _raised(problem: Eigenproblem, power: Power) -> Operator:
    """A power of A + sign · origin, which is ±M in the standard form."""
    pencil, roots, size = problem.pencil, problem.roots, problem.size
    shifted = plus_diagonal(problem.standard(), np.full(size, pencil.sign * pencil.origin))
    matrix = scaled(shifted, np.full(size, 1 / power.unit))
    jumps = problem.teleportation.divided(roots * power.unit, roots)

    def rates(values: np.ndarray) -> np.ndarray:
        """Of the roots, only the modulus is right. That is enough to tell ties."""
        return pencil.sign * (power.unit * np.abs(values) ** (1 / power.exponent) - pencil.origin)

    def sizes(values: np.ndarray) -> np.ndarray:
        """A slow rate is a small part of its eigenvalue, so it needs a smaller residual."""
        return np.abs(values) * np.clip(power.exponent * np.abs(rates(values)) / problem.radius, 1e-6, 0.1)

    return Operator(
        partial(_multiply, matrix, jumps, power.exponent),
        float if problem.real else complex,
        pencil.hermitian,
        rates,
        scores=lambda values: -np.abs(values),
        locked=problem.trivial,
        inverse=False,
        sizes=sizes,
    )


def _multiply(matrix: Matrix, jumps: Teleportation, times: int, block: np.ndarray) -> None:
    """Overwrite each row of the block with its image under `matrix` − `jumps`, applied so many times."""
    columns = np.column_stack(list(block))
    for _ in range(times):
        columns = jumps.subtracted_from(product(matrix, columns), columns)
    block[:] = columns.T


def _projected(problem: Eigenproblem, found: Ritz) -> Ritz:
    """The Ritz pairs of A itself on the span of these vectors."""
    operator, vectors = _standard_form(problem), found.vectors
    basis = la.orth(np.c_[vectors.real, vectors.imag] if problem.real else vectors, 1e-9)
    images = basis.T.copy()
    operator.apply(images)
    if operator.locked is not None:
        images -= np.outer(images @ operator.locked, operator.locked)
    square = basis.conj().T @ images.T
    values, rotation = la.eigh(square) if operator.hermitian else np.linalg.eig(square)
    vectors = basis @ rotation
    residuals = np.linalg.norm(images.T @ rotation - vectors * values, axis=0)
    converged = residuals <= 1e-8 * np.abs(values) + 100 * ROUNDING * problem.radius
    return Ritz(values, vectors, residuals, converged)
