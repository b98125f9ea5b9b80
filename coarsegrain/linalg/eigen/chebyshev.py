"""A preconditioner for LOBPCG that needs only products: Chebyshev iteration.

The ideal direction for a Ritz pair (θ, x) with the residual r solves (A − θ) t = r. A fixed number of
Chebyshev steps solves that well for the part of r in an interval [low, high] of the spectrum of A − θ, and
needs no inner products (Saad, Iterative Methods for Sparse Linear Systems, chapter 12). The interval is put
over everything above the block, so x − t is x with those modes filtered out.

A Laplacian with an uneven diagonal D, such as a social graph's, is scaled by it first. The spectrum of
D⁻¹ A lies in [0, 2] whatever the degrees are, so hubs no longer set the number of steps.
"""

from typing import NamedTuple

import numpy as np

from coarsegrain.linalg.blocks import Matrix
from coarsegrain.linalg.eigen.lobpcg_iteration import Buffers, Estimates
from coarsegrain.linalg.spmm import Sweep

FAINTEST = 1e-13
"""Smaller diagonal entries, of a matrix of norm 1, are raised to this. Their inverses would swamp all others
in single precision. A much larger floor would hide weakly linked nodes from the preconditioner."""
GROWTH = 1e9
"""How much a filter may favour the lowest mode over the highest of the block. With more, the residual's
rounding along the lowest mode swamps the direction; with less, filters are shorter than they could be."""
HIGHEST_DEGREE = 80
"""Beyond this, the step's projection costs little beside the products, and would use them better."""


class Plan(NamedTuple):
    """`degree` steps on A − shift, for its eigenvalues in [low, high]. The arrays have a value a column."""

    shift: np.ndarray
    low: np.ndarray
    high: np.ndarray
    degree: int


class Chebyshev:
    """A `Preconditioner` for a symmetric matrix of norm at most 1."""

    def __init__(self, matrix: Matrix, diagonal: np.ndarray | None = None, least_degree: int = 10) -> None:
        """`diagonal` (n,) is given for a Laplacian. `least_degree` applies if it is uneven."""
        self.diagonal = None if diagonal is None else np.maximum(diagonal, FAINTEST)
        self.least_degree, self.buffers = least_degree, Buffers(matrix.shape[0])
        self.is_scaled = False
        if self.diagonal is not None:
            self.least, self.mean, self.most = self.diagonal.min(), self.diagonal.mean(), self.diagonal.max()
            self.is_scaled = self.most >= 2 * np.median(self.diagonal)
        self.sweep = Sweep(
            matrix, 1 / self.diagonal if self.diagonal is not None and self.is_scaled else None
        )

    def __call__(self, residuals: np.ndarray, columns: slice, known: Estimates) -> np.ndarray:
        values = known.values[columns]
        plan = self._scaled_plan(values, known) if self.is_scaled else self._plain_plan(values, known)
        middle, half = (plan.high + plan.low) / 2, (plan.high - plan.low) / 2
        current, previous = self.buffers.take(2, residuals.shape[1])
        self.sweep.begin(current, residuals, 1 / middle)
        ratio = half / middle  # of two successive Chebyshev polynomials, at 0
        for step in range(plan.degree - 1):
            following = 1 / (2 * middle / half - ratio)
            momentum, ratio = following * ratio, following
            keep = -momentum if step else 0.0
            self.sweep(current, previous, residuals, keep, 1 + momentum, 2 * following / half, plan.shift)
            current, previous = previous, current
        return current

    def _plain_plan(self, values: np.ndarray, known: Estimates) -> Plan:
        """Damp everything above the block, for as many steps as single precision can bear."""
        last = known.values[-1]
        bottom, ceiling = (known.values[0], np.inf) if self.diagonal is None else (0.0, 2 * self.most)
        top = min(known.top + 0.03 * (known.top - bottom), ceiling)
        span = max(top - last, 1e-3 * (top - bottom), 1e-30)
        gap = max(last - known.values[known.wanted - 1], 1e-6 * span)
        useful = max(1.8 * np.sqrt(span / gap), 6)  # gains a factor of about 20 on the last wanted mode
        bearable = np.log(GROWTH) / np.arccosh(1 + 2 * max(last - bottom, gap) / span)
        # The first, short filters find the top of the spectrum. Whatever lies above it grows, and is seen.
        safe = 4 * known.step**2
        degree = int(max(min(useful, bearable, safe, HIGHEST_DEGREE), 2))
        low = np.maximum(last - values, span / degree**2 / 2)
        return Plan(values, low, low + span, degree)

    def _scaled_plan(self, values: np.ndarray, known: Estimates) -> Plan:
        """Steps on D⁻¹ (A − shift), whose spectrum the shift must not push far below 0."""
        degree = min(max(self.least_degree, known.step - 15), 60)  # a slow run gets longer filters
        depth = 16 / degree**2  # reached first by the lowest mode on light nodes, or by the null vector
        lowest = min(known.values[0], self.least)  # Fiedler's bound, while the Ritz value is far too high
        shift = np.minimum(values, min(lowest + depth * self.least, depth * self.mean))
        return Plan(shift, np.full(len(values), 3 / degree**2), np.full(len(values), 2.0), degree)
