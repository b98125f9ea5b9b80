"""What can be proved about the eigenvalues of a projected matrix.

The source is §4 of de Lachapelle, Gfeller and De Los Rios, "Shrinking matrices while preserving their
eigenpairs". Let P be an orthogonal projector, (λ, v) an eigenpair of M, and e = v − P v what P loses of it.
Then P M P · P v = λ P v − P M e, so (λ, P v) is an eigenpair of P M P up to the residual P M e.

For a self-adjoint M, some eigenvalue lies within the relative size of that residual, and the two spectra
interlace (Cauchy's theorem). For any other M, Henrici's argument widens the bound by how far P M P is from
normal, which its Schur form shows.
"""

import numpy as np
import scipy.linalg

from coarsegrain.linalg.eigen.modes import find_modes
from coarsegrain.linalg.pencil import Eigenpairs, Pencil, Selection

_ROUNDING = 1e-12
"""Smaller shares of a Schur form are noise. If they counted, a normal matrix would get the worst bound."""
_DENSE_SLACK, _ITERATIVE_SLACK = 1e-9, 1e-6
"""The accuracy of the solvers. With less slack, an exactly kept eigenvalue would not interlace."""


def schur_bound(
    matrix: np.ndarray, projection: np.ndarray, weights: np.ndarray, lost: np.ndarray
) -> np.ndarray:
    """How far each of k eigenvalues of any matrix can be from the spectrum of P M P (Theorem 4.1).

    Args:
        matrix, projection: (n, n) M and P, dense. P is orthogonal in the norm ‖v‖² = Σ wᵢ |vᵢ|².
        weights: (n,) the w of that norm.
        lost: (n, k) √w · e / ‖P v‖ for each eigenvector.

    Returns:
        (k,) max(β, β^(1/p)), where β = ‖P M e‖ / ‖P v‖ · Σ_{j<p} ‖N‖^j. N is the part of the Schur form of P
        M P above the diagonal, and N^p = 0.
    """
    root = np.sqrt(weights)
    matrix = root[:, None] * matrix / root
    projection = root[:, None] * projection / root
    triangle = scipy.linalg.schur(projection @ matrix @ projection, output="complex")[0]
    nilpotent = np.triu(triangle, 1)
    nilpotent[np.abs(nilpotent) <= _ROUNDING * np.abs(triangle).max()] = 0
    power = _vanishing_power(nilpotent)
    residuals = np.linalg.norm(projection @ (matrix @ lost), axis=0)
    beta = residuals * np.sum(np.linalg.norm(nilpotent, 2) ** np.arange(power))
    return np.maximum(beta, beta ** (1 / power))


def spectral_radius(pencil: Pencil, seed: int) -> float:
    """The largest |λ| of a self-adjoint pencil. It is 1 for a chain, and else at an end of the spectrum."""
    if pencil.leading == "modulus":
        return 1.0
    ranks = [-1] if pencil.conserving else [1, -1]
    return max(abs(find_modes(pencil, Selection(ranks=(rank,)), seed=seed).values[0]) for rank in ranks)


def spectra_interlace(pencil: Pencil, reduced: Pencil) -> bool:
    """Whether μᵢ ≤ μ̃ᵢ ≤ μ_{n−m+i} for all rates of two small self-adjoint pencils (Theorem 4.4)."""
    full, small = _all_rates(pencil), _all_rates(reduced)
    slack = _DENSE_SLACK * np.abs(full).max()
    return bool((full[: len(small)] <= small + slack).all() and (small <= full[-len(small) :] + slack).all())


def leading_modes_interlace(pencil: Pencil, reduced: Pencil, modes: Eigenpairs, seed: int) -> bool:
    """Whether no leading mode of `reduced` lies beyond that of `pencil` which has its rank.

    Args:
        pencil, reduced: The self-adjoint eigenproblems of the original and of the reduced matrix.
        modes: k eigenpairs of `pencil`. So many ranks are compared. If they are the leading ones, they are
            not found again.
        seed: For the eigensolver.
    """
    leading = Selection(len(modes.values), widen=False)
    if not modes.selection.count:
        modes = find_modes(pencil, leading, seed=seed)
    small = find_modes(reduced, leading, seed=seed).rates.real
    full = modes.rates.real[: len(small)]
    if pencil.leading == "modulus":
        return bool((np.abs(1 - small) <= np.abs(1 - full) + _DENSE_SLACK).all())
    outward = small - full if pencil.leading == "largest" else full - small
    return bool((outward <= _ITERATIVE_SLACK * np.abs(full)).all())


def _vanishing_power(nilpotent: np.ndarray) -> int:
    """A p with N^p = 0, for a strictly upper triangular N: the nodes on the longest path in its pattern."""
    lengths = np.ones(len(nilpotent), int)
    for column in range(len(nilpotent)):
        lengths[column] += lengths[:column][nilpotent[:column, column] != 0].max(initial=0)
    return int(lengths.max())


def _all_rates(pencil: Pencil) -> np.ndarray:
    root = np.sqrt(pencil.weights)
    return np.linalg.eigvalsh(pencil.matrix.toarray() / root[:, None] / root)
