"""Pᵗ X by block Arnoldi on an inverse of A = I − P, in the inner product of the weights.

The inverse keeps the modes that last and shrinks the others, so a few solves do for any number of steps.
"""

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import ConvergenceError
from coarsegrain.markov.chain import Chain, decay_rates

TOLERANCE = 1e-4
"""The change of the readings, as a share of their sum, at which a basis is large enough."""
WIDEST_SPAN = 1e7
"""One basis resolves times up to this factor apart."""
LARGEST_BASIS = 600
BASIS_BYTES = 1 << 30


def by_krylov(
    chain: Chain, signals: np.ndarray, readout: sp.csr_array, times: np.ndarray, outlasts: bool
) -> np.ndarray:
    """(T, m, k): `readout` Pᵗ `signals` at the increasing `times`.

    `outlasts` says that no mode is much slower than the last time, which saves a factorisation.
    """
    found: list[np.ndarray] = []
    last = len(times)
    while last:
        first = int(np.searchsorted(times, times[last - 1] / WIDEST_SPAN))
        inverse = _Inverse(chain, max(times[last - 1], 1e-300), outlasts and last == len(times))
        settled = inverse.settled(signals)
        moving = _arnoldi(
            inverse, signals - settled, readout, times[first:last], abs(readout @ signals).sum()
        )
        found.insert(0, moving + np.outer(readout.sum(axis=1), settled))
        last = first
    return np.concatenate(found)


class _Inverse:
    """(I + τ A)⁻¹; or (τ A)⁻¹ on signals of mean 0, where the eigen step's factors give that for free."""

    def __init__(self, chain: Chain, time: float, longest: bool) -> None:
        self.chain, self.time, self.shares = chain, time, chain.weights / chain.weights.sum()
        self.shifted = not longest or bool(
            chain.pencil.jumps or chain.classes.any() or not chain.can_be_factored
        )
        self.solve = chain.solver(shift=1 / time) if self.shifted else chain.pencil.grounded.solve

    def settled(self, signals: np.ndarray) -> np.ndarray:
        """(k,) the constants that this inverse cannot act on."""
        return np.zeros(signals.shape[1]) if self.shifted else self.shares @ signals

    def __call__(self, signals: np.ndarray) -> np.ndarray:
        if self.shifted:
            return self.solve(signals / self.time)
        image = self.solve((signals - self.settled(signals)) * (self.chain.weights / self.time)[:, None])
        image -= self.settled(image)
        return image

    def exponents(self, values: np.ndarray) -> np.ndarray:
        """log λ of the modes with these eigenvalues. One that rounding has made to grow is a fast one."""
        values = np.where(np.abs(values) > 1e-15, values, 1e-15).astype(complex)
        rates = (1 / values - self.shifted) / self.time
        if self.chain.continuous:
            return -np.abs(rates.real) - 1j * rates.imag
        decay = np.where(
            np.abs(1 - rates) > 1 + 1e-9, 1e3, np.minimum(decay_rates(self.chain.pencil, rates), 1e3)
        )
        return 1j * np.angle(1 - rates) - decay


def _arnoldi(
    inverse: _Inverse, signals: np.ndarray, readout: sp.csr_array, times: np.ndarray, scale: float
) -> np.ndarray:
    (n, width), roots = signals.shape, np.sqrt(inverse.shares)[:, None]
    most = min(LARGEST_BASIS, max(BASIS_BYTES // (8 * n), 4 * width))
    blocks, readings = [_orthonormal(roots * signals)], []
    projected, amplitudes = np.zeros((most + 2 * width,) * 2), np.zeros((most + width, width))
    amplitudes[: blocks[0].shape[1]] = blocks[0].T @ (roots * signals)
    found, done = np.zeros((len(times), readout.shape[0], width)), 0
    while blocks[-1].shape[1]:
        if done >= most:
            raise ConvergenceError(f"following the chain for {times[-1]:.3g} steps did not converge")
        block = blocks[-1] / roots
        readings.append(readout @ block)
        image = roots * inverse(block)
        norms, new = _norms(image), slice(done, done + block.shape[1])
        for _ in range(2):
            overlaps = [each.T @ image for each in blocks]
            for each, overlap in zip(blocks, overlaps, strict=True):
                image -= each @ overlap
            projected[: new.stop, new] += np.vstack(overlaps)
        done = new.stop
        values, vectors = np.linalg.eig(projected[:done, :done])
        left, right = np.hstack(readings) @ vectors, np.linalg.solve(vectors, amplitudes[:done])
        factors = np.exp(times[:, None] * inverse.exponents(values))
        before, found = found, (left @ (factors[:, :, None] * right)).real
        if len(blocks) > 2 and np.abs(found - before).sum(axis=(1, 2)).max() < TOLERANCE * scale:
            break
        blocks.append(_orthonormal(image[:, _norms(image) > 1e-11 * norms]))
        projected[done : done + blocks[-1].shape[1], new] = blocks[-1].T @ image
    return found


def _norms(block: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ik,ik->k", block, block))


def _orthonormal(block: np.ndarray) -> np.ndarray:
    """An orthonormal basis of the columns' span, less the directions that rounding decides."""
    for _ in range(2):
        gram = block.T @ block
        norms = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
        values, vectors = np.linalg.eigh(gram / norms / norms[:, None])
        kept = values > 1e-13
        block = block @ (vectors[:, kept] / np.sqrt(values[kept]) / norms[:, None])
    return block
