"""Heat between the groups of a symmetric network: the group averages of exp(−t W⁻¹K) x, over all modes.

K is the network's Laplacian, W the diagonal matrix of its masses, and x a temperature on each node. The
exponential is dense, so it is never formed. It is replaced by its Chebyshev series, whose error is the same
on the whole spectrum and is known beforehand (Tal-Ezer and Kosloff 1984). One three-term recurrence serves
all times at once, and only the group averages of its terms are stored.

The series in W⁻¹K itself needs about √(t λ_max) products. Where that is too many, the network is *stiff*,
and the series is taken in the inverse of a shifted K instead. That inverse squeezes all fast modes towards
zero, so a few dozen solves suffice however long the time is.

A network of a few nodes that is not stiff is simply diagonalised.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from coarsegrain._util.jit import kernel
from coarsegrain._util.threads import parallel_map
from coarsegrain.linalg.algebra import diagonal, magnitudes, plus_diagonal, product, scaled
from coarsegrain.linalg.blocks import gathered, is_local
from coarsegrain.linalg.chunks import spans
from coarsegrain.linalg.pencil import Pencil
from coarsegrain.linalg.potentials import potentials
from coarsegrain.linalg.simd import add_product, aligned, load, store
from coarsegrain.linalg.spmm import WIDE, Sweep

Terms = Callable[[np.ndarray], Iterator[np.ndarray]]
"""From a block x (n, 16) to T₀(S) x, T₁(S) x, ... without end. A term is overwritten two steps later."""

MOST_PRODUCTS = 400
"""The longest series in W⁻¹K where there is a factor. A longer one costs more than the solves."""
MOST_PRODUCTS_WITHOUT_A_FACTOR = 1600
"""The same where each solve is an iteration. Single precision then errs by up to 2e-4, which grows as the
square. With a much shorter one, a social graph whose weights span several decades takes five times as
long."""
SAMPLES = 1024
"""The fewest points at which the exponential is sampled. Under twice the terms, the coefficients alias. More
only lengthen the Fourier transform."""
TERMS_AT_ONCE = 32
"""The terms whose group averages are held until they are added up. Fewer mean more calls, and more take
memory."""
POWER_STEPS = 3
"""These tighten the bound on the fastest rate by a fifth on a social graph. More cost what they would
save."""
DENSE_NODES = 128
"""Up to this size all modes are found at once. That is quicker than a series, whose terms each cost a
call."""
SHIFT = 10.0
"""The shift, in units of the reciprocal of the middle time. With a much smaller one the short times need
many terms, and with a much larger one the long times do."""


def heat_in_groups(
    pencil: Pencil, labels: np.ndarray, starts: np.ndarray, times: np.ndarray, accuracy: float
) -> np.ndarray:
    """Let heat spread from temperatures that are constant on each group, and average it over the groups.

    Args:
        pencil: A symmetric, positive semi-definite K (n, n) with masses W, local or sharded.
        labels: (n,) each node's group, from 0 to m − 1.
        starts: (m, k) each column holds the groups' temperatures at time 0.
        times: (T,) positive and increasing.
        accuracy: The error that is allowed, relative to the weighted norm of a start.

    Returns:
        (T, m, k) the groups' mass-weighted mean temperatures.
    """
    fastest = fastest_rate(pencil)
    length = np.sqrt(fastest * times[-1] * np.log(1 / accuracy))
    is_long = length > MOST_PRODUCTS
    is_stiff = is_long and (length > MOST_PRODUCTS_WITHOUT_A_FACTOR or pencil.can_be_factored)
    if len(labels) <= DENSE_NODES and not is_stiff:
        return _by_all_modes(pencil, labels, starts, times)
    samples = SAMPLES if is_stiff else SAMPLES * int(np.ceil(length / MOST_PRODUCTS))
    points = np.cos(np.pi * (np.arange(samples) + 0.5) / samples)
    if not is_stiff:
        terms = _terms_by_products(pencil, fastest)
        rates = fastest * (1 - points) / 2
    else:
        shift = SHIFT / np.sqrt(times[0]) / np.sqrt(times[-1])
        terms = _terms_by_solves(pencil, shift)
        rates = shift * (1 - points) / (1 + points)
    coefficients = _chebyshev_coefficients(np.exp(-np.outer(times, rates)), accuracy)
    shares = pencil.weights / np.bincount(labels, pencil.weights)[labels]

    def follow(columns: slice) -> np.ndarray:
        width = columns.stop - columns.start
        block = np.zeros((len(starts), WIDE))
        block[:, :width] = starts[:, columns]
        series, total = terms(block[labels]), np.zeros((len(times), len(starts), width))
        for some in spans(coefficients.shape[1], TERMS_AT_ONCE):
            averages = np.zeros((some.stop - some.start, len(starts), WIDE))
            for sums in averages:
                _add_up(np.ascontiguousarray(next(series)), labels, shares, sums)
            total += np.tensordot(coefficients[:, some], averages[:, :, :width], 1)
        return total

    panels = spans(starts.shape[1], WIDE)
    found = parallel_map(follow, panels) if is_local(pencil.matrix) else [follow(each) for each in panels]
    return np.concatenate(found, axis=2)


def _by_all_modes(pencil: Pencil, labels: np.ndarray, starts: np.ndarray, times: np.ndarray) -> np.ndarray:
    roots = np.sqrt(pencil.weights)[:, None]
    rates, modes = np.linalg.eigh(gathered(pencil.matrix).toarray() / roots / roots.T)
    sums = np.eye(len(starts))[labels].T @ (roots * modes)
    decayed = np.exp(-np.outer(times, rates))[:, :, None] * (sums.T @ starts)
    return sums / np.bincount(labels, pencil.weights)[:, None] @ decayed


@kernel
def _add_up(panel: np.ndarray, labels: np.ndarray, shares: np.ndarray, sums: np.ndarray) -> None:
    for node in range(len(labels)):
        at = labels[node] * WIDE
        store(sums, at, add_product(load(sums, at, WIDE), shares[node], load(panel, node * WIDE, WIDE)))


def fastest_rate(pencil: Pencil) -> float:
    """A positive upper bound on the rates of W⁻¹K.

    For any positive y, no eigenvalue exceeds the largest (W⁻¹|K| y)ᵢ / yᵢ (the Collatz–Wielandt bound). With
    the nodes' own rates for y, this is close to the truth on a graph with hubs, where y = 1 gives twice that.
    Each step of the power method brings it closer.
    """
    own_rates = np.abs(diagonal(pencil.matrix)) / pencil.weights
    if not own_rates.any():
        return 1.0
    trial = np.maximum(own_rates / own_rates.max(), 1e-3)  # the floor keeps slow nodes from setting the bound
    moduli = magnitudes(pencil.matrix)
    for _ in range(POWER_STEPS):
        images = product(moduli, trial) / pencil.weights
        bound = float((images / trial).max())
        trial = np.maximum(images / images.max(), 1e-12)
    return bound


def _chebyshev_coefficients(values: np.ndarray, accuracy: float) -> np.ndarray:
    """(T, terms) the series of T functions, from their `values` at the Chebyshev points.

    Each series is scaled to be 1 at the rate 0, so that no heat is lost by cutting it short.
    """
    count = values.shape[1]
    mirrored = np.fft.rfft(np.hstack([values, values[:, ::-1]]))[:, :count]
    coefficients = (mirrored * np.exp(-0.5j * np.pi * np.arange(count) / count)).real / count
    coefficients[:, 0] /= 2
    tails = np.cumsum(np.abs(coefficients[:, ::-1]), axis=1).max(axis=0)
    kept = coefficients[:, : np.count_nonzero(tails > accuracy)]
    return kept / kept.sum(axis=1, keepdims=True)


def _terms_by_products(pencil: Pencil, fastest: float) -> Terms:
    """The terms for S = I − 2 W⁻¹K / fastest."""
    sweep = Sweep(scaled(pencil.matrix, 2 / (fastest * pencil.weights)))

    def terms(start: np.ndarray) -> Iterator[np.ndarray]:
        before, now = aligned(len(start), WIDE, np.float32), aligned(len(start), WIDE, np.float32)
        before[:] = start
        yield before
        sweep(before, now, own=1.0)
        while True:
            yield now
            sweep(now, before, keep=-1.0, own=2.0, gain=2.0)
            before, now = now, before

    return terms


def _terms_by_solves(pencil: Pencil, shift: float) -> Terms:
    """The terms for S = 2 (K + shift W)⁻¹ shift W − I."""
    leak = shift * pencil.weights
    ground = leak if pencil.ground is None else leak + pencil.ground
    shifted = replace(pencil, matrix=plus_diagonal(pencil.matrix, leak), conserving=False, ground=ground)

    def step(block: np.ndarray) -> np.ndarray:
        image, is_used = -block, block.any(axis=0)
        image[:, is_used] += 2 * potentials(shifted, leak[:, None] * block[:, is_used])
        return image

    def terms(start: np.ndarray) -> Iterator[np.ndarray]:
        yield start
        before, now = start, step(start)
        while True:
            yield now
            before, now = now, 2 * step(now) - before

    potentials(shifted, np.zeros((len(leak), 1)))  # factorises before several threads ask for the factor
    return terms
