"""One candidate chain during a fit: what its misfits share, and the gradient that they add up.

The terms of the objective all need the candidate's matrix, and several need its powers, so a `Trial` forms
each once. A term returns a `Misfit`, which holds its value and a function that adds its gradient to the
trial's. The gradient comes second because a term's factor in the objective depends on its value. Gradients
are linear, so the costly pass back through the powers is made once for all the terms.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from coarsegrain.linalg.algebra import laplacian
from coarsegrain.linalg.factor.laplacian import Factor, factorise
from coarsegrain.markov.fit.flux_scaling import FluxScaling
from coarsegrain.markov.fit.stepping import DenseStepper, Schedule, SparseStepper, Stepper
from coarsegrain.markov.lumping import Lumping

DENSE_GROUPS = 160
"""Up to here a candidate is a dense array. Its squarings cost m³ each, and overtake sparse solves about
here."""

DENSE_PERIODIC_GROUPS = 400
"""Sparse steps cannot follow a periodic chain, so that is dense for longer. Beyond, a fit would take
minutes."""


@dataclass(frozen=True, eq=False)
class Misfit:
    """How far a candidate is from one aim."""

    value: float
    add_gradient: Callable[[float], None]
    """Adds the value's gradient, times this factor, to the trial's."""


class Trial:
    """The chain of the `family` around the lumped one that has the `rates` (e,) on its links."""

    def __init__(self, lumping: Lumping, family: FluxScaling, schedule: Schedule, rates: np.ndarray) -> None:
        self.lumped, self.family, self.schedule, self.rates = lumping.lumped, family, schedule, rates
        self.is_dense = family.size <= (DENSE_GROUPS if lumping.test.period == 1 else DENSE_PERIODIC_GROUPS)
        self._gradient = np.zeros(len(rates))

    @cached_property
    def generator(self) -> np.ndarray:
        """(m, m) Q or P − I, dense."""
        generator = np.zeros((self.family.size,) * 2)
        generator[self.family.sources, self.family.targets] = self.rates
        np.fill_diagonal(generator, -generator.sum(axis=1))
        return generator

    @cached_property
    def laplacian(self) -> sp.csr_array:
        """(m, m) A = −Q or I − P, sparse."""
        links = self.rates, (self.family.sources, self.family.targets)
        return laplacian(sp.csr_array(links, shape=(self.family.size,) * 2))

    @cached_property
    def stepper(self) -> Stepper:
        links = self.family.sources, self.family.targets
        if self.is_dense:
            return DenseStepper(self.schedule, *links, self.generator)
        return SparseStepper(self.schedule, *links, self.laplacian, self.lumped.pencil.sparsity)

    def factor(self, pinned: np.ndarray) -> Factor:
        """Of A, with the groups `pinned` (a mask) held at 0."""
        return factorise(self.laplacian, pinned=np.flatnonzero(pinned), sparsity=self.lumped.pencil.sparsity)

    def add_slopes(self, left: np.ndarray, right: np.ndarray) -> None:
        """Add the gradient of the real part of Σₖ leftₖᵀ A rightₖ, for columns (m, k) that stay fixed."""
        sources, targets = self.family.sources, self.family.targets
        self._gradient += np.einsum("ek,ek->e", left[sources], right[sources] - right[targets]).real

    def gradient(self) -> np.ndarray:
        """(e,) by the rates, of all that was added."""
        return self._gradient + self.stepper.gradient() if "stepper" in vars(self) else self._gradient
