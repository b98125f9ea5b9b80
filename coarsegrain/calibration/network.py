"""The small network whose weights are fitted: m groups, and e links between them or to the ground.

Its stiffness matrix is K = Cᵀ diag(weights) C. Row j of the incidence matrix C is +1 at the tail of link j
and −1 at its head. The ground is held at potential 0, so it has no column.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import scipy.linalg as la
import scipy.sparse as sp
from scipy.linalg.lapack import dpotrf, dpotrs

from coarsegrain._util.jit import kernel
from coarsegrain._util.run_log import recording
from coarsegrain.linalg.algebra import entry_rows, indicator, laplacian, plus_diagonal
from coarsegrain.linalg.blocks import csr_view
from coarsegrain.linalg.components import components, heaviest
from coarsegrain.linalg.eigen.modes import find_modes
from coarsegrain.linalg.factor.laplacian import factorise
from coarsegrain.linalg.factor.ordering import DENSE_SIZE, Sparsity
from coarsegrain.linalg.pencil import Pencil, Selection
from coarsegrain.linalg.potentials import balanced, pivoting_solver, potentials

Solve = Callable[[np.ndarray], np.ndarray]

DENSE_SPREAD = 1e9
"""LAPACK subtracts, so it is trusted only while the scales of a problem differ by less than this. Near 1e16
the slow responses would be rounding noise. Much less would send ordinary graphs to the slower sparse
factor."""


@dataclass(frozen=True, eq=False)
class Network:
    """The links of a small network. Its methods take trial `weights` (e,), and share all other work."""

    tails: np.ndarray
    """(e,) the lower-numbered end of each link."""
    heads: np.ndarray
    """(e,) the other end, or m for the ground."""
    summed: np.ndarray
    """(e,) the weights that a fit starts from, all positive."""
    masses: np.ndarray
    """(m,)."""

    @classmethod
    def of(cls, links: sp.csr_array, masses: np.ndarray, ground: np.ndarray | None = None) -> Self:
        """From the positive entries of symmetric `links` (m, m), off the diagonal, and of `ground` (m,)."""
        rows = entry_rows(links)
        kept = (links.data > 0) & (rows < links.indices)
        tails, heads, summed = rows[kept], links.indices[kept], links.data[kept]
        if ground is not None:
            earthed = np.flatnonzero(ground > 0)
            tails = np.r_[tails, earthed]
            heads = np.r_[heads, np.full(len(earthed), len(masses))]
            summed = np.r_[summed, ground[earthed]]
        return cls(tails.astype(np.int32), heads.astype(np.int32), summed, masses)

    def among(self, groups: np.ndarray) -> Self:
        """The network of whole components, whose groups are True in `groups` (m,)."""
        if groups.all():
            return self
        places = np.cumsum(np.r_[groups, True], dtype=np.int32) - 1
        kept = groups[self.tails]
        tails, heads = places[self.tails[kept]], places[self.heads[kept]]
        return type(self)(tails, heads, self.summed[kept], self.masses[groups])

    @property
    def size(self) -> int:
        return len(self.masses)

    @cached_property
    def to_ground(self) -> np.ndarray:
        """(e,) True on the links to ground."""
        return self.heads == self.size

    @cached_property
    def sparsity(self) -> Sparsity:
        return Sparsity(self.links(self.summed), symmetric=True)

    @cached_property
    def parts(self) -> np.ndarray:
        """(m,) the component of each group. The ground joins none."""
        return components(self.sparsity.matrix, symmetric=True)

    @cached_property
    def floating(self) -> np.ndarray:
        """For each component, whether it has no link to ground. Its potentials have no fixed level."""
        return np.bincount(self.parts, self.ground(self.summed)) == 0

    @property
    def can_be_factorised(self) -> bool:
        """Whether a factorisation is cheap enough to repeat in every step of a fit."""
        return self.size <= DENSE_SIZE or not self.sparsity.fills_in

    @cached_property
    def incidence(self) -> sp.csr_array:
        """C, (e, m). C X is the drop of the potentials X along each link."""
        with_ground = indicator(self.tails, self.size + 1) - indicator(self.heads, self.size + 1)
        return sp.csr_array(with_ground[:, : self.size])

    def link_numbers(self, tails: np.ndarray, heads: np.ndarray) -> np.ndarray:
        """The index of the link between each of `tails` and the higher-numbered `heads`."""
        own = self.tails.astype(np.int64) * (self.size + 1) + self.heads
        order = np.argsort(own)
        return order[np.searchsorted(own[order], tails.astype(np.int64) * (self.size + 1) + heads)]

    def links(self, weights: np.ndarray) -> sp.csr_array:
        """(m, m) the symmetric matrix of the weights between groups."""
        numbers = self._pattern
        return csr_view(weights[numbers.data], numbers.indices, numbers.indptr, self.size)

    def ground(self, weights: np.ndarray) -> np.ndarray:
        """(m,) each group's weight to ground."""
        found = np.zeros(self.size)
        found[self.tails[self.to_ground]] = weights[self.to_ground]
        return found

    def stiffness(self, weights: np.ndarray) -> sp.csr_array:
        """K, (m, m)."""
        return sp.csr_array(plus_diagonal(laplacian(self.links(weights)), self.ground(weights)))

    def pencil(self, weights: np.ndarray, shift: float = 0.0) -> Pencil:
        """The eigenproblem of K + shift · diag(masses)."""
        ground = self.ground(weights) + shift * self.masses
        stiffness = plus_diagonal(laplacian(self.links(weights)), ground)
        if not ground.any():
            return Pencil(stiffness, self.masses, True, "smallest", conserving=True)
        return Pencil(stiffness, self.masses, True, "smallest", ground=ground)

    def drop_products(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """(e,) the row sums of (C first) ∘ (C second), for potentials (m, s), without an (e, s) array."""
        return drop_products(self.tails, self.heads, _with_ground_row(first), _with_ground_row(second))

    def solver(self, weights: np.ndarray, shift: float = 0.0) -> Solve:
        """The symmetric map from currents (m, s) to potentials (m, s): (K + shift · diag(masses))⁻¹.

        Without a shift, a floating component returns its net current evenly by mass, and its potentials have
        a weighted mean of 0.
        """
        if not self.can_be_factorised:
            return self._iterative_solver(weights, shift)
        if shift:
            is_mild = np.all(self._degrees(weights) <= DENSE_SPREAD * shift * self.masses)
            return self._factorised(weights, shift * self.masses, np.empty(0, int), bool(is_mild))
        sizes = np.abs(weights)
        is_mild = sizes.max(initial=0) / DENSE_SPREAD <= sizes.min(initial=np.inf)
        solve = self._factorised(weights, np.zeros(self.size), self._pins, bool(is_mild))
        members, means = self._floating_members, self._floating_means

        def centred_solve(currents: np.ndarray) -> np.ndarray:
            found = solve(currents - means.T @ (members.T @ currents))
            return found - members @ (means @ found)

        return centred_solve

    def modes(
        self, weights: np.ndarray, count: int, slowest: float, start: np.ndarray, tolerance: float, seed: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The first `count` rates above 0 and their vectors (m, count), at unit weighted norm.

        `slowest` is about the first rate, and `start` (m, j) holds guesses at the vectors.
        """
        if self.size <= DENSE_SIZE and np.all(self._degrees(weights) <= DENSE_SPREAD * slowest * self.masses):
            roots, zeros = np.sqrt(self.masses)[:, None], int(self.floating.sum())
            wanted = zeros, min(zeros + count, self.size) - 1
            standard_form = self._upper_triangle(weights) / roots / roots.T
            rates, vectors = la.eigh(standard_form, lower=False, subset_by_index=wanted, check_finite=False)
            return rates, vectors / roots
        pencil = self.pencil(weights)
        with recording():  # what the solver notes of trial matrices is not news
            modes = find_modes(
                pencil, Selection(count, widen=False, tolerance=tolerance, start=start), seed=seed
            )
        return modes.rates, modes.vectors / np.sqrt(self.masses @ modes.vectors**2)

    def _iterative_solver(self, weights: np.ndarray, shift: float) -> Solve:
        pencil = self.pencil(weights, shift)
        vars(pencil)["sparsity"] = self.sparsity  # one pattern, which is already known to fill in
        return lambda currents: potentials(pencil, balanced(pencil, currents))

    def _factorised(self, weights: np.ndarray, leak: np.ndarray, pins: np.ndarray, is_mild: bool) -> Solve:
        """A solver of K + diag(leak), with the groups `pins` held at 0."""
        if weights.min(initial=0) < 0:
            return pivoting_solver(plus_diagonal(self.stiffness(weights), leak), pins)
        if self.size > DENSE_SIZE or not is_mild:
            return factorise(
                self.links(-weights), leak + self.ground(weights), pins, True, self.sparsity
            ).solve
        array = self._upper_triangle(weights)
        array[np.diag_indices_from(array)] += leak
        # The currents of a pinned component sum to 0, so a link from its pin to ground carries none.
        array[pins, pins] = np.where(array[pins, pins] > 0, 2 * array[pins, pins], 1)
        triangle = dpotrf(array, clean=False, overwrite_a=True)[0]
        return lambda currents: dpotrs(triangle, currents)[0]

    def _degrees(self, weights: np.ndarray) -> np.ndarray:
        at_heads = np.bincount(self.heads, weights, self.size + 1)[:-1]
        return np.bincount(self.tails, weights, self.size) + at_heads

    def _upper_triangle(self, weights: np.ndarray) -> np.ndarray:
        array = np.zeros((self.size, self.size + 1), order="F")
        array[self.tails, self.heads] = -weights
        array = array[:, : self.size]
        np.fill_diagonal(array, self._degrees(weights))
        return array

    @cached_property
    def _pattern(self) -> sp.csr_array:
        """(m, m) the number of the link at each entry."""
        numbers = np.flatnonzero(~self.to_ground)
        tails, heads = self.tails[numbers], self.heads[numbers]
        return sp.csr_array(
            (np.tile(numbers, 2), (np.r_[tails, heads], np.r_[heads, tails])), (self.size,) * 2
        )

    @cached_property
    def _pins(self) -> np.ndarray:
        return heaviest(self.parts, self.masses)[self.floating]

    @cached_property
    def _floating_members(self) -> sp.csr_array:
        """(m, f) 1 where a group is in a floating component."""
        return sp.csr_array(indicator(self.parts)[:, np.flatnonzero(self.floating)])

    @cached_property
    def _floating_means(self) -> sp.csr_array:
        """(f, m) the weighted mean over each floating component."""
        shares = self.masses / np.bincount(self.parts, self.masses)[self.parts]
        return sp.csr_array(self._floating_members.T * shares)


def drop_products(tails: np.ndarray, heads: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each link, the inner product of the drops of two sets of potentials (n, s) along it."""
    found = np.empty(len(tails))
    ends = (each.astype(np.int32, copy=False) for each in (tails, heads))
    _drop_products(*ends, np.ascontiguousarray(first), np.ascontiguousarray(second), found)
    return found


def _with_ground_row(potentials: np.ndarray) -> np.ndarray:
    padded = np.zeros((len(potentials) + 1, potentials.shape[1]))
    padded[:-1] = potentials
    return padded


@kernel(fastmath=True)
def _drop_products(
    tails: np.ndarray, heads: np.ndarray, first: np.ndarray, second: np.ndarray, found: np.ndarray
) -> None:
    for link in range(len(found)):
        tail, head, total = np.uint32(tails[link]), np.uint32(heads[link]), 0.0
        for column in range(first.shape[1]):
            first_drop = first[tail, column] - first[head, column]
            total += first_drop * (second[tail, column] - second[head, column])
        found[link] = total
