"""From what a reader found to a `Graph`."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import InputError
from coarsegrain._util.run_log import note
from coarsegrain.core.data import Graph, Kind
from coarsegrain.io.checks import require_entries, require_nodes, require_square
from coarsegrain.io.direction import ROUNDING, oriented
from coarsegrain.io.hints import ReadOptions
from coarsegrain.io.kinds import Inference, infer_kind
from coarsegrain.io.reading import Reading, Trajectories
from coarsegrain.io.summing import entry_text, summed
from coarsegrain.io.trajectories import counted
from coarsegrain.linalg.algebra import averaged, diagonal, plus_diagonal, scaled
from coarsegrain.linalg.blocks import Matrix, map_rows, sum_rows

CHAINS = ("transitions", "counts", "rates")


def assemble(reading: Reading | Trajectories, options: ReadOptions) -> Graph:
    is_trajectory = isinstance(reading, Trajectories)
    if isinstance(reading, Trajectories):
        reading = counted(reading, options)
    elif options.kind == "trajectory":
        raise InputError("load.kind is trajectory, but the input is a matrix; give one state for each frame")
    require_square(*reading.matrix.shape)
    if not (size := reading.matrix.shape[0]):
        raise InputError("the input has no nodes; check the step that made it")
    require_nodes(size)
    require_entries(reading.matrix.nnz)
    nodes = np.arange(size) if reading.nodes is None else reading.nodes
    arcs, reverse, duplicates = summed(reading, nodes)
    return settled(replace(reading, nodes=nodes), arcs, reverse, 0 if is_trajectory else duplicates, options)


def settled(reading: Reading, arcs: Matrix, reverse: Matrix, duplicates: int, options: ReadOptions) -> Graph:
    """Apply the rules of kind and direction, on the backend seam.

    `arcs` and its transpose `reverse` are canonical, finite and free of zeros, and `reading` has its nodes.
    """
    assert reading.nodes is not None
    if reading.weighted and not np.isfinite(sum_rows(arcs, _four_times_the_total)):
        raise InputError("the weights are so large that their sum overflows; scale them down")
    inferred = infer_kind(reading, arcs, reverse, options)
    if options.lag and inferred.kind not in ("transitions", "counts"):
        raise InputError(f"load.lag means nothing for the kind {inferred.kind}; remove it, or set load.kind")
    if inferred.transposed:
        note("The input is in column form, by its sums; the reduced matrix keeps that form.")
        arcs, reverse = reverse, arcs
    if inferred.laplacian:
        note("The input sums to 0 and was read as a graph's Laplacian; load.kind: matrix keeps it as it is.")
        degrees, minus = diagonal(arcs), np.full(arcs.shape[0], -1.0)
        arcs, reverse = (plus_diagonal(scaled(each, minus), degrees) for each in (arcs, reverse))
    matrix, directed = _directed(reading, arcs, reverse, inferred, options)
    source = {**reading.facts, **tally(matrix, directed), "duplicates": duplicates}
    signed = first_signed(matrix, inferred.kind, reading.nodes) if reading.weighted else None
    # Where the input has lines, one is named.
    if signed and reading.place and (found := _first_signed(reading.matrix, 0, inferred.kind)):
        signed = f"{reading.place(found[0])}: {entry_text(reading.nodes, *found[1:])}"
    return Graph(
        matrix, reading.nodes, inferred.kind, directed, inferred.transposed and directed,
        options.lag or reading.lag or 1, reading.attributes, reading.node_weights, source=source,
        signed=signed, trajectories=reading.trajectories,
    )  # fmt: skip


def tally(matrix: Matrix, directed: bool) -> dict[str, int]:
    """Edges are ordered pairs, self-loops included, if directed; else unordered pairs of different nodes."""
    loops = int(np.count_nonzero(diagonal(matrix)))
    return {"edges": int(matrix.nnz if directed else (matrix.nnz - loops) // 2), "self_loops": loops}


def first_signed(matrix: Matrix, kind: Kind, nodes: np.ndarray) -> str | None:
    """The first entry that is negative or complex. The diagonal of rates does not count."""
    found = next(filter(None, map_rows(matrix, _first_signed, kind)), None)
    return entry_text(nodes, *found[1:]) if found else None


def _directed(
    reading: Reading, arcs: Matrix, reverse: Matrix, inferred: Inference, options: ReadOptions
) -> tuple[Matrix, bool]:
    rounding = 1e-6 if reading.matrix.dtype in (np.float32, np.complex64) else ROUNDING
    is_undirected = options.directed is False or (options.directed is None and reading.directed is False)
    if inferred.kind in CHAINS:
        if is_undirected and inferred.kind == "counts" and not reading.listed:
            note("The counts of the two directions were averaged.")
            return averaged(arcs, reverse), True
        return oriented(arcs, reverse, listed=True, declared=False)[0] if is_undirected else arcs, True
    if options.directed and reading.directed is not False:
        return arcs, True
    declared = False if is_undirected or reading.directed is False else reading.directed
    listed = reading.listed and not inferred.laplacian
    matrix, directed = oriented(arcs, reverse, listed=listed, declared=declared, rounding=rounding)
    return matrix, directed or bool(options.directed)


def _four_times_the_total(block: sp.csr_array, start: int) -> float:
    """Mirroring and a Laplacian's diagonal each double it."""
    with np.errstate(over="ignore"):
        return 4 * float(np.abs(block.data).sum())


def _first_signed(block: sp.sparray, start: int, kind: Kind) -> tuple[int, int, int, complex] | None:
    """Its index, row, column and value."""
    if block.dtype.kind != "c" and block.data.min(initial=0) >= 0:
        return None
    is_signed = (block.data.real < 0) | np.iscomplex(block.data)
    rows, columns = block.tocoo().coords
    found = np.flatnonzero(is_signed & (rows + start != columns) if kind == "rates" else is_signed)
    return next(((int(k), rows[k] + start, columns[k], block.data[k]) for k in found), None)
