"""From what a reader found to a `Graph`."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import InputError
from coarsegrain._util.run_log import note
from coarsegrain._util.threads import parallel_map
from coarsegrain.core.data import Graph, Kind
from coarsegrain.io.checks import require_entries, require_nodes, require_square
from coarsegrain.io.direction import oriented
from coarsegrain.io.kinds import absolute_sum, cleaned, infer_kind
from coarsegrain.io.reading import Reading, Trajectories
from coarsegrain.io.sides import require_one_kind, two_sided
from coarsegrain.io.source import ReadOptions
from coarsegrain.io.trajectories import counted
from coarsegrain.io.weights import as_strengths, with_finite_strengths
from coarsegrain.linalg.algebra import diagonal, plus_diagonal, scaled
from coarsegrain.linalg.blocks import Matrix, map_rows, sum_rows, transposed
from coarsegrain.linalg.building import compressed


def assemble(reading: Reading | Trajectories, options: ReadOptions) -> Graph:
    is_trajectory = isinstance(reading, Trajectories)
    if is_trajectory and options.bipartite:
        raise InputError("a trajectory has one kind of state; remove load.bipartite")
    if isinstance(reading, Trajectories):
        reading = counted(reading, options)
    elif options.kind == "trajectory":
        raise InputError("load.kind is trajectory, but the input is a matrix; give one state for each frame")
    rows, columns = reading.matrix.shape
    if options.bipartite and not (reading.listed or reading.sides):
        every, entries = np.arange(max(rows, columns)), reading.matrix.tocoo()
        square = sp.coo_array((entries.data, entries.coords), shape=(len(every),) * 2)
        reading = replace(reading, matrix=square, sides=(every < rows, every < columns))
    require_square(*reading.matrix.shape)
    if not (size := reading.matrix.shape[0]):
        raise InputError("the input has no nodes; check the step that made it")
    require_nodes(size)
    require_entries(reading.matrix.nnz)
    nodes = np.arange(size) if reading.nodes is None else reading.nodes
    reading = replace(reading, nodes=nodes)
    require_finite(reading)
    reading = as_strengths(reading, options)
    arcs, reverse, duplicates = summed(reading, nodes)
    return settled(reading, arcs, reverse, 0 if is_trajectory else duplicates, options)


def settled(reading: Reading, arcs: Matrix, reverse: Matrix, duplicates: int, options: ReadOptions) -> Graph:
    """Apply the rules of kind and direction, on the backend seam.

    `arcs` and its transpose `reverse` are canonical, finite and free of zeros, and `reading` has its nodes.
    """
    if reading.facts.get("weights") == "lengths":
        arcs, reverse = with_finite_strengths(arcs, reverse)
        if arcs.dtype.kind != "c":
            reading = replace(reading, kind=reading.kind or "graph")  # whatever the inverses sum to
    if reading.weighted and not np.isfinite(4 * sum_rows(arcs, absolute_sum)):  # mirrored, and with degrees
        raise InputError("the weights are so large that their sum overflows; scale them down")
    if options.bipartite is None and not reading.bipartite:
        require_one_kind(reading, arcs, reverse, duplicates, options)
    elif options.bipartite is not None:
        reading = replace(reading, bipartite=options.bipartite)
    if reading.bipartite:
        reading, arcs, reverse = two_sided(reading, arcs, reverse)
    nodes: Any = reading.nodes
    kind, sums = infer_kind(reading, arcs, reverse, options)
    if options.lag and kind not in ("transitions", "counts"):
        raise InputError(f"load.lag means nothing for the kind {kind}; remove it, or set load.kind")
    if turned := bool(sums and sums.in_columns):
        note("The input is in column form, by its sums; the reduced matrix keeps that form.")
        arcs, reverse = reverse, arcs
    if is_laplacian := bool(sums and kind == "graph"):
        note("The input sums to 0 and was read as a graph's Laplacian; load.kind: matrix keeps it as it is.")
        degrees, minus = diagonal(arcs), np.full(arcs.shape[0], -1.0)
        arcs, reverse = (plus_diagonal(scaled(each, minus), degrees) for each in (arcs, reverse))
    elif sums and (chain := cleaned(arcs, kind, sums)) is not arcs:
        arcs, reverse = chain, transposed(chain)
    matrix, directed = oriented(reading, arcs, reverse, kind, is_laplacian, options.directed)
    source = {**reading.facts, **tally(matrix, directed), "duplicates": duplicates}
    if reading.weighted and (kind == "graph" or (kind == "matrix" and reading.listed)):
        source.setdefault("weights", "strengths")
    signed = first_signed(matrix, kind, nodes) if reading.weighted else None
    # Where the input has lines, one is named.
    if signed and reading.place and not is_laplacian and (found := _first_signed(reading.matrix, 0, kind)):
        signed = f"{reading.place(found[0])}: {entry_text(nodes, *found[1:])}"
    return Graph(
        matrix, nodes, kind, directed, turned and directed, options.lag or reading.lag or 1,
        reading.attributes, reading.node_weights, source=source, signed=signed, laplacian=is_laplacian,
        sides=reading.sides[1].astype(int) if reading.bipartite and reading.sides else None,
        trajectories=reading.trajectories,
    )  # fmt: skip


def tally(matrix: Matrix, directed: bool) -> dict[str, int]:
    """Edges are ordered pairs, self-loops included, if directed; else unordered pairs of different nodes."""
    loops = int(np.count_nonzero(diagonal(matrix)))
    return {"edges": int(matrix.nnz if directed else (matrix.nnz - loops) // 2), "self_loops": loops}


def first_signed(matrix: Matrix, kind: Kind, nodes: np.ndarray) -> str | None:
    """The first entry that is negative or complex. The diagonal of rates does not count."""
    found = next(filter(None, map_rows(matrix, _first_signed, kind)), None)
    return entry_text(nodes, *found[1:]) if found else None


def _first_signed(block: sp.sparray, start: int, kind: Kind) -> tuple[int, int, int, complex] | None:
    """Its index, row, column and value."""
    if block.dtype.kind != "c" and block.data.min(initial=0) >= 0:
        return None
    is_signed = (block.data.real < 0) | np.iscomplex(block.data)
    rows, columns = block.tocoo().coords
    found = np.flatnonzero(is_signed & (rows + start != columns) if kind == "rates" else is_signed)
    return next(((int(k), rows[k] + start, columns[k], block.data[k]) for k in found), None)


def require_finite(reading: Reading) -> None:
    """Refuse entries that are not finite numbers. `reading` has its nodes."""
    if reading.matrix.dtype.kind not in "biufc":
        raise InputError(f"the matrix holds values of the type {reading.matrix.dtype}; give numbers")
    given = reading.matrix if reading.matrix.format in ("coo", "csr", "csc") else reading.matrix.tocoo()
    if not reading.weighted or np.isfinite(given.data).all():
        return
    given = given.tocoo()
    first = int(np.isfinite(given.data).argmin())
    entry = entry_text(np.asarray(reading.nodes), given.row[first], given.col[first], given.data[first])
    where = f"{reading.place(first)}: " if reading.place else ""
    raise InputError(f"{where}{entry}; weights must be finite, so correct it or remove it")


def summed(reading: Reading, nodes: np.ndarray) -> tuple[sp.csr_array, sp.csr_array, int]:
    """The canonical matrix, its transpose, and the number of entries that repeat an earlier pair."""
    given = reading.matrix.tocoo(copy=False)
    sides = [given] if reading.symmetry else [given, given.T]
    arcs, *reverse = parallel_map(partial(compressed, weighted=reading.weighted), sides)
    duplicates = given.nnz - arcs.nnz
    for each in (arcs, *reverse):
        if not each.data.all():
            each.eliminate_zeros()
    arcs = _completed(arcs, reading.symmetry, nodes) if reading.symmetry else arcs
    return arcs, reverse[0] if reverse else arcs.T.tocsr(), int(duplicates)


def entry_text(nodes: np.ndarray, row: int, column: int, value: complex) -> str:
    source, target = (" ".join(str(nodes[end]).split())[:40] for end in (row, column))
    return f"{source} -> {target} weighs {value:g}"


def _completed(matrix: sp.csr_array, symmetry: str, nodes: np.ndarray) -> sp.csr_array:
    """The whole of a matrix that is given as one triangle. An entry that is in both counts once."""
    image = (sp.triu(matrix, 1) + sp.tril(matrix, -1)).T.tocsr()
    image = {"symmetric": image, "skew-symmetric": -image, "hermitian": image.conj()}[symmetry]
    twice = image.multiply(matrix != 0)
    clash = (abs(twice - matrix.multiply(image != 0)) > 1e-12 * abs(twice)).tocoo()
    if clash.nnz:
        first, second = nodes[clash.row[0]], nodes[clash.col[0]]
        raise InputError(
            f"the matrix is declared {symmetry}, and the entries ({first}, {second}) and ({second}, {first}) "
            "disagree; declare it general, or keep one triangle"
        )
    return matrix + (image - twice)
