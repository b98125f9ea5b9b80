"""What the numbers of a matrix are, judged by their signs and sums. `reverse` is the transpose of `arcs`."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import InputError
from coarsegrain._util.run_log import note
from coarsegrain.core.data import Kind
from coarsegrain.io.reading import Reading
from coarsegrain.io.source import ReadOptions
from coarsegrain.linalg.algebra import diagonal, entry_rows, row_sums, scaled, without_zeros
from coarsegrain.linalg.blocks import Matrix, csr_view, map_rows, sum_rows, transform
from coarsegrain.linalg.symmetry import asymmetry
from coarsegrain.markov.row_sums import Sums, extremes, unit_sums, zero_sums

DUST = 1e-9
"""A negative entry below this share of the largest is what arithmetic left of a 0. A much larger share would
hide real negative weights."""
UNSEEN_EXITS = 1e-4
"""A chain's diagonal prints as 1 where the chances to leave sum to less than this. The rest of a kernel's
rows is far larger, unless it is so narrow that it links nothing."""


def infer_kind(
    reading: Reading, arcs: Matrix, reverse: Matrix, options: ReadOptions
) -> tuple[Kind, Sums | None]:
    """The kind, unless it is declared, and the sums that show it. A graph that has sums is a Laplacian."""
    declared = reading.kind if options.kind is None or options.kind == "trajectory" else options.kind
    if arcs.dtype.kind == "c" or declared in ("matrix", "counts"):
        return declared or "matrix", None
    if not reading.weighted and declared != "transitions":
        return declared or "graph", None

    (low, least_link), (high, most_link) = extremes(arcs)  # of all entries, and of those off the diagonal
    noise, dust = reading.noise, max(reading.noise, DUST)
    is_graph = reading.bipartite or options.directed is False or reading.directed is False
    # Ones that happen to stand alone in their rows are edges, unless only a chain would be written so.
    is_graph = is_graph or (low == high == 1 and (reading.listed or not asymmetry(arcs, reverse)))
    possible: list[Kind] = ["graph"] if is_graph else ["transitions", "rates", "graph"]
    if declared:
        possible = [declared]

    kind: Kind = "graph"
    sums = None
    if "transitions" in possible and (low >= 0 or (low >= -dust * high and _negatives_are_dust(arcs, dust))):
        kind, sums = "transitions", _chain_sums(arcs, reverse, noise, (low, high), bool(declared))
    elif low < 0 and "rates" in possible and least_link >= -dust * max(most_link, 0):
        kind, sums = "rates", zero_sums(arcs, reverse, noise)
    elif low < 0 and "graph" in possible and (most_link <= 0 or _is_mostly_attractive(arcs, reverse, noise)):
        sums = zero_sums(arcs, reverse, noise)
    if sums is None:
        return declared or ("graph" if low >= 0 else "matrix"), None

    if sums.fit == "near" and not declared:
        total, others = (1, "counts or graph") if kind == "transitions" else (0, kind)
        raise InputError(
            f"its sums miss {total} by {sums.error:.1g}, by rounding or by a real loss; "
            f"set load.kind to matrix to keep the loss, or else to {others}"
        )
    return kind, replace(sums, noisy=(least_link if kind == "rates" else low) < 0)


def cleaned(chain: Matrix, kind: Kind, sums: Sums) -> Matrix:
    """A chain in row form without the noise below 0, and not in per cent or coarsely rounded."""
    if sums.noisy:
        note("Entries that rounding had left just below 0 were read as 0.")
        chain = without_zeros(transform(chain, _without_noise, kind))
    if kind == "transitions" and (sums.total > 1 or (sums.fit == "rounded" and sums.error > 1e-3)):
        note("The probabilities are rounded or in per cent, and were scaled to sum to 1.")
        totals = row_sums(chain)
        is_rounded = (totals > 0) & (sums.fit == "rounded")  # a faulty row keeps its fault, to be named later
        chain = scaled(chain, 1 / np.where(is_rounded, totals, sums.total))
    return chain


def absolute_sum(block: sp.csr_array, start: int) -> float:
    with np.errstate(over="ignore"):
        return float(np.abs(block.data).sum())


def _chain_sums(
    arcs: Matrix, reverse: Matrix, noise: float, span: tuple[float, float], is_declared: bool
) -> Sums | None:
    """How entries from `span` sum to 1 or to 100, if they are a chain's."""
    is_chain = is_declared or _hardly_ever_leaves(arcs, reverse, noise, span)
    sums = unit_sums(arcs, reverse, noise, span, is_chain)
    if sums is None or is_chain or sums.total != 100 or sums.fit == "rounded":
        return sums
    # Counts often sum to roughly 100. Whole per cents that rounding does not explain are mostly exact.
    misses = abs(row_sums(reverse if sums.in_columns else arcs) - 100)
    are_counts = all(map_rows(arcs, _are_whole)) and np.median(misses) > 1
    return None if are_counts else sums


def _negatives_are_dust(arcs: Matrix, dust: float) -> bool:
    """Whether most negative entries are negligible in their own rows, and not only beside a huge one."""
    negligible, negative = sum_rows(arcs, _negative_counts, dust)
    return bool(2 * negligible >= negative)


def _negative_counts(block: sp.csr_array, start: int, dust: float) -> np.ndarray:
    """The numbers of negative entries that are negligible in their rows, and of all negative entries."""
    is_negative = block.data < 0
    limits = dust * abs(block).sum(axis=1)[entry_rows(block)[is_negative]]
    return np.array([np.count_nonzero(-block.data[is_negative] <= limits), len(limits)])


def _hardly_ever_leaves(arcs: Matrix, reverse: Matrix, noise: float, span: tuple[float, float]) -> bool:
    """Whether a diagonal of ones is a slow chain's, rounded, and not a kernel's."""
    if not span[0] < span[1] == 1 or (diagonal(arcs) != 1).any():
        return False
    # A kernel is symmetric, so a symmetric chain must sum to 1 exactly.
    return bool(row_sums(arcs).max() - 1 <= (UNSEEN_EXITS if asymmetry(arcs, reverse) > noise else 0))


def _are_whole(block: sp.csr_array, start: int) -> bool:
    return bool((block.data == block.data.round()).all())


def _is_mostly_attractive(arcs: Matrix, reverse: Matrix, noise: float) -> bool:
    """As in a cotangent Laplacian, not a centred kernel: negative weights are under 3/5 of the rest."""
    degrees = diagonal(arcs)
    # With weights P and -N, the degrees sum to P - N and the magnitudes to 2 P.
    is_mostly = degrees.min() >= 0 and sum_rows(arcs, absolute_sum) < 5 * degrees.sum()
    return is_mostly and asymmetry(arcs, reverse) <= 1e3 * noise


def _without_noise(block: sp.csr_array, start: int, kind: Kind) -> sp.csr_array:
    is_kept = (block.data > 0) | ((kind == "rates") & (block.indices == entry_rows(block, start)))
    return csr_view(block.data * is_kept, block.indices, block.indptr, block.shape[1])
