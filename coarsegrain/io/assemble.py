"""From what a reader found to a `Graph`."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from coarsegrain.core.algebra import diagonal, plus_diagonal, scaled
from coarsegrain.core.blocks import Matrix, map_rows, sum_rows
from coarsegrain.core.data import Graph, Kind
from coarsegrain.core.errors import InputError
from coarsegrain.core.journal import note
from coarsegrain.core.memory import require_memory
from coarsegrain.io.direction import ROUNDING, averaged, is_symmetric, oriented
from coarsegrain.io.kinds import Verdict, judge, profile
from coarsegrain.io.options import Load
from coarsegrain.io.reading import Reading, Trajectories, require_nodes, require_square
from coarsegrain.io.summing import entry_text, summed
from coarsegrain.io.trajectories import counted

CHAINS = ("transitions", "counts", "rates")
BYTES_PER_ENTRY = 60


def assemble(reading: Reading | Trajectories, options: Load) -> Graph:
    is_trajectory = isinstance(reading, Trajectories)
    if isinstance(reading, Trajectories):
        reading = counted(reading, options)
    elif options.kind == "trajectory":
        raise InputError(
            "load.kind is trajectory, but the input is a graph or a matrix; give one state for each frame"
        )
    require_square(*reading.matrix.shape)
    size, entries = reading.matrix.shape[0], reading.matrix.nnz
    if not size:
        raise InputError("the input has no nodes; check the step that made it")
    require_nodes(size)
    require_memory(
        entries * BYTES_PER_ENTRY, f"a matrix of {entries:,} entries", "use a machine with more memory"
    )
    nodes = np.arange(size) if reading.nodes is None else reading.nodes
    arcs, reverse, duplicates = summed(reading, nodes)
    return settled(replace(reading, nodes=nodes), arcs, reverse, 0 if is_trajectory else duplicates, options)


def settled(reading: Reading, arcs: Matrix, reverse: Matrix, duplicates: int, options: Load) -> Graph:
    """Apply the rules of kind and direction, on the backend seam.

    `arcs` and its transpose `reverse` are canonical, finite and free of zeros, and `reading` has its nodes.
    """
    assert reading.nodes is not None
    if reading.weighted and not np.isfinite(sum_rows(arcs, _four_times_the_total)):
        raise InputError("the weights are so large that their sum overflows; scale them down")
    verdict = _verdict(reading, arcs, reverse, options)
    if options.lag and verdict.kind not in ("transitions", "counts"):
        raise InputError(
            "load.lag belongs to trajectories, counts and transitions, and the input is of the kind "
            f"{verdict.kind}; remove it, or set load.kind"
        )
    if verdict.transposed:
        arcs, reverse = reverse, arcs
    if verdict.laplacian:
        degrees, minus = diagonal(arcs), np.full(arcs.shape[0], -1.0)
        arcs, reverse = (plus_diagonal(scaled(each, minus), degrees) for each in (arcs, reverse))
    matrix, directed = _directed(reading, arcs, reverse, verdict, options)
    graph = Graph(
        matrix,
        reading.nodes,
        verdict.kind,
        directed,
        verdict.transposed and directed,
        options.lag or reading.lag or 1,
        reading.attributes,
        reading.node_weights,
        source={**reading.facts, **tally(matrix, directed), "duplicates": duplicates},
    )
    if reading.weighted and (signed := first_signed(graph)):
        given = reading.matrix.tocoo() if reading.place else None
        if given is not None and len(found := _signed(given, graph.kind)):
            signed = entry_text(given, found[0], graph.nodes, reading.place)
        return replace(graph, source={**graph.source, "signed": signed})
    return graph


def tally(matrix: Matrix, directed: bool) -> dict[str, int]:
    """Edges are ordered pairs, self-loops included, if directed; else unordered pairs of different nodes."""
    loops = int(np.count_nonzero(diagonal(matrix)))
    return {"edges": int(matrix.nnz if directed else (matrix.nnz - loops) // 2), "self_loops": loops}


def first_signed(graph: Graph) -> str | None:
    """The first entry that is negative or complex. The diagonal of rates does not count."""
    found = [entry for entry in map_rows(graph.matrix, _first_signed, graph.kind) if entry is not None]
    return entry_text(found[0], 0, graph.nodes) if found else None


def _verdict(reading: Reading, arcs: Matrix, reverse: Matrix, options: Load) -> Verdict:
    declared: Kind | None = reading.kind if options.kind in (None, "trajectory") else options.kind  # type: ignore[assignment]
    if arcs.dtype.kind == "c":
        return Verdict(declared or "matrix")
    if not reading.weighted and declared != "transitions":
        return Verdict(declared or reading.fallback_kind)
    seen = profile(arcs, reverse)
    # Ones that happen to stand alone in their rows are edges, unless only a chain would be written so.
    is_plain = (
        seen.is_uniform
        and max(seen.most, seen.diagonal.max()) == 1
        and (reading.listed or is_symmetric(arcs, reverse))
    )
    is_undirected = options.directed is False or reading.directed is False
    may_be_chain = bool(declared) or reading.fallback_kind in CHAINS or not (is_plain or is_undirected)
    verdict = judge(seen, declared, may_be_chain, reading.fallback_kind)
    lines = "columns" if verdict.transposed else "rows"
    if verdict.laplacian:
        note(
            f"The {lines} sum to 0, so the input was read as a graph's Laplacian; "
            "load.kind: matrix keeps it as it is."
        )
    elif verdict.transposed:
        note(
            f"The columns, not the rows, have the sums of {verdict.kind}; the reduced matrix keeps that form."
        )
    return verdict


def _directed(
    reading: Reading, arcs: Matrix, reverse: Matrix, verdict: Verdict, options: Load
) -> tuple[Matrix, bool]:
    rounding = 1e-6 if reading.matrix.dtype in (np.float32, np.complex64) else ROUNDING
    is_undirected = options.directed is False or (options.directed is None and reading.directed is False)
    if verdict.kind in CHAINS:
        if is_undirected and verdict.kind == "counts" and not reading.listed:
            note("The counts of the two directions were averaged.")
            return averaged(arcs, reverse), True
        return oriented(arcs, reverse, listed=True, declared=False)[0] if is_undirected else arcs, True
    if options.directed and reading.directed is not False:
        return arcs, True
    declared = False if is_undirected or reading.directed is False else reading.directed
    listed = reading.listed and not verdict.laplacian
    matrix, directed = oriented(arcs, reverse, listed=listed, declared=declared, rounding=rounding)
    return matrix, directed or bool(options.directed)


def _four_times_the_total(block: sp.csr_array, start: int) -> float:
    """Mirroring and a Laplacian's diagonal each double it."""
    with np.errstate(over="ignore"):
        return 4 * float(np.abs(block.data).sum())


def _signed(entries: sp.coo_array, kind: Kind) -> np.ndarray:
    signed = entries.data.real < 0
    if entries.dtype.kind == "c":
        signed |= entries.data.imag != 0
    return np.flatnonzero(signed & (entries.row != entries.col) if kind == "rates" else signed)


def _first_signed(block: sp.csr_array, start: int, kind: Kind) -> sp.coo_array | None:
    if block.dtype.kind != "c" and block.data.min(initial=0) >= 0:
        return None
    entries, shape = block.tocoo(), (block.shape[1],) * 2
    first = _signed(sp.coo_array((entries.data, (entries.row + start, entries.col)), shape=shape), kind)[:1]
    ends = (entries.row[first] + start, entries.col[first])
    return sp.coo_array((entries.data[first], ends), shape=shape) if len(first) else None
