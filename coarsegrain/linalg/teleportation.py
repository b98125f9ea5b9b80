"""Teleportation, as in PageRank, without a dense matrix.

A walker that may jump from any state to any other has a dense matrix. But where it lands does not depend on
where it left, so the jumps are a term of rank one, a bᵀ, which is kept apart from the sparse links. A product
with that term costs O(n), and a solve follows from solves with the sparse part by the formula of Sherman and
Morrison (1950).

Every pencil has a `Teleportation`. Without jumps it is a `NoTeleportation`, whose methods change nothing, so
callers do not branch. An algorithm that cannot take jumps at all asks `if pencil.teleportation`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.memory import require_memory

Solver = Callable[[np.ndarray], np.ndarray]

BYTES_PER_ENTRY = 48
"""The peak memory of turning a dense term into a sparse one and adding it to another."""


@dataclass(frozen=True, eq=False)
class Teleportation:
    """The term J = a bᵀ. That of a pencil is a flux, so that K = `pencil.matrix` − J."""

    leaving: np.ndarray
    """(n,) a: the flux that leaves each state by a jump."""
    arriving: np.ndarray
    """(n,) b: the share of the jumps that lands on each state."""

    def transposed(self) -> Self:
        """Jᵀ, for a problem on left vectors."""
        return type(self)(self.arriving, self.leaving)

    def divided(self, rows: np.ndarray, columns: np.ndarray | float = 1.0) -> Self:
        """diag(rows)⁻¹ J diag(columns)⁻¹, for divisors of shape (n,)."""
        return type(self)(self.leaving / rows, self.arriving / columns)

    def projected(self, left: sp.sparray, right: sp.sparray) -> Self:
        """L J R*, for L and R of shape (m, n)."""
        return type(self)(left @ self.leaving, right.conj() @ self.arriving)

    def subtracted_from(self, images: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """`images` − J `vectors`, both (n,) or (n, k). With `images` = S `vectors`, this applies S − J."""
        return images - np.multiply.outer(self.leaving, self.arriving @ vectors)

    def dense(self) -> np.ndarray | float:
        """J as an (n, n) array, or as the number 0 if there are no jumps."""
        return np.outer(self.leaving, self.arriving)

    def added_to(self, matrix: sp.csr_array) -> sp.csr_array:
        """`matrix` + J, which has no zeros left, so this is for reduced matrices."""
        size = len(self.leaving)
        require_memory(
            BYTES_PER_ENTRY * size**2, f"teleportation between {size:,} groups", "ask for fewer groups"
        )
        return matrix + sp.csr_array(self.dense())

    def corrected(self, solve: Solver) -> Solver:
        """A solver of (S − J) X = B, from one of S X = B. Both take and return columns, of shape (n, k)."""
        response = solve(self.leaving[:, None].copy())
        response = response / (1 - self.arriving @ response)

        def solve_with_jumps(right: np.ndarray) -> np.ndarray:
            without_jumps = solve(right)
            return without_jumps + response * (self.arriving @ without_jumps)

        return solve_with_jumps


class NoTeleportation(Teleportation):
    """J = 0. It is false, and its methods do no work."""

    @classmethod
    def of_size(cls, size: int) -> Self:
        zeros = np.broadcast_to(0.0, size)
        return cls(zeros, zeros)

    def __bool__(self) -> bool:
        return False

    def divided(self, rows: np.ndarray, columns: np.ndarray | float = 1.0) -> Self:
        return self

    def projected(self, left: Any, right: Any) -> Self:
        return self.of_size(left.shape[0])

    def subtracted_from(self, images: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        return images

    def dense(self) -> float:
        return 0.0

    def added_to(self, matrix: sp.csr_array) -> sp.csr_array:
        return matrix

    def corrected(self, solve: Solver) -> Solver:
        return solve
