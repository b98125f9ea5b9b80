"""What the numbers of a matrix are, judged by their signs and sums. `reverse` is the transpose of `arcs`."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import InputError
from coarsegrain._util.run_log import note
from coarsegrain.core.data import Kind
from coarsegrain.io.reading import Reading
from coarsegrain.io.source import ReadOptions
from coarsegrain.linalg.algebra import diagonal, entry_rows, row_sums, scaled, without_zeros
from coarsegrain.linalg.blocks import Matrix, csr_view, sum_rows, transform
from coarsegrain.linalg.symmetry import asymmetry
from coarsegrain.markov.row_sums import Sums, extremes, unit_sums, zero_sums


def infer_kind(reading: Reading, arcs: Matrix, reverse: Matrix, options: ReadOptions) -> tuple[Kind, Any]:
    """The kind, unless it is declared, and its `Sums` or None. A graph that has sums is a Laplacian."""
    declared: Any = reading.kind if options.kind in (None, "trajectory") else options.kind
    if arcs.dtype.kind == "c" or declared in ("matrix", "counts"):
        return declared or "matrix", None
    if not reading.weighted and declared != "transitions":
        return declared or "graph", None
    ((low, least_link), (high, most_link)), noise = extremes(arcs), reading.noise
    # Ones that happen to stand alone in their rows are edges, unless only a chain would be written so.
    is_graph = reading.bipartite or False in (options.directed, reading.directed)
    is_graph = is_graph or (low == high == 1 and (reading.listed or not asymmetry(arcs, reverse)))
    may_be = [declared] if declared else ["graph"] if is_graph else ["transitions", "rates", "graph"]
    kind, sums, others, dust = declared, None, "to graph", max(noise, 1e-9)
    if "transitions" in may_be and low >= -dust * high:
        kind, others = "transitions", "to counts or graph"
        sums = unit_sums(arcs, reverse, noise, (low, high), bool(declared))
    elif low < 0 and "rates" in may_be and least_link >= -dust * max(most_link, 0):
        kind, sums, others = "rates", zero_sums(arcs, reverse, noise), "to rates"
    elif low < 0 and "graph" in may_be and (most_link <= 0 or _is_mostly_attractive(arcs, reverse, noise)):
        kind, sums = "graph", zero_sums(arcs, reverse, noise)
    if sums and sums.fit == "near" and not declared:
        cause = (
            f"its sums miss {int(kind == 'transitions')} by {sums.error:.1g}, by rounding or by a real loss"
        )
        raise InputError(f"{cause}; set load.kind to matrix to keep the loss, or else {others}")
    sums = sums and replace(sums, noisy=(least_link if kind == "rates" else low) < 0)
    return (kind if sums else declared or ("graph" if low >= 0 else "matrix")), sums


def cleaned(chain: Matrix, kind: Kind, sums: Sums) -> Matrix:
    """A chain in row form without the noise below 0, and not in per cent or coarsely rounded."""
    if sums.noisy:
        note("Entries that rounding had left just below 0 were read as 0.")
        chain = without_zeros(transform(chain, _without_noise, kind))
    if kind == "transitions" and (sums.total > 1 or (sums.fit == "rounded" and sums.error > 1e-3)):
        note("The probabilities are rounded or in per cent, and were scaled to sum to 1.")
        totals = row_sums(chain)
        chain = scaled(chain, 1 / np.where((totals > 0) & (sums.fit == "rounded"), totals, sums.total))
    return chain


def absolute_sum(block: sp.csr_array, start: int) -> float:
    with np.errstate(over="ignore"):
        return float(np.abs(block.data).sum())


def _is_mostly_attractive(arcs: Matrix, reverse: Matrix, noise: float) -> bool:
    """As in a cotangent Laplacian, not a centred kernel: negative weights are under 3/5 of the rest."""
    is_mostly = (degrees := diagonal(arcs)).min() >= 0 and sum_rows(arcs, absolute_sum) < 5 * degrees.sum()
    return is_mostly and asymmetry(arcs, reverse) <= 1e3 * noise


def _without_noise(block: sp.csr_array, start: int, kind: Kind) -> sp.csr_array:
    is_kept = (block.data > 0) | ((kind == "rates") & (block.indices == entry_rows(block, start)))
    return csr_view(block.data * is_kept, block.indices, block.indptr, block.shape[1])
