"""From what a reader found to a `Graph`.

The entries are checked, lengths are inverted, and repeated pairs add up. `settled` then decides what the
numbers are (`kinds`), whether there are two kinds of node (`sides`), and the direction (`direction`).
"""

from dataclasses import replace
from functools import partial

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import InputError
from coarsegrain._util.run_log import note
from coarsegrain._util.threads import parallel_map
from coarsegrain.core.data import Graph, Kind
from coarsegrain.io.cancellation import without_cancelled_entries
from coarsegrain.io.checks import require_entries, require_nodes, require_square
from coarsegrain.io.direction import oriented
from coarsegrain.io.kinds import absolute_sum, cleaned, infer_kind
from coarsegrain.io.reading import Reading, Trajectories
from coarsegrain.io.sides import require_one_kind, two_sided
from coarsegrain.io.source import ReadOptions
from coarsegrain.io.trajectories import counted
from coarsegrain.io.weights import as_strengths, entry_text, with_finite_strengths
from coarsegrain.linalg.algebra import FEW_ENTRIES, diagonal, plus_diagonal, scaled
from coarsegrain.linalg.blocks import Matrix, csr_view, map_rows, sum_rows, transposed
from coarsegrain.linalg.building import compressed
from coarsegrain.linalg.symmetry import is_canonical_and_symmetric


def assemble(found: Reading | Trajectories, options: ReadOptions) -> Graph:
    """The graph of a reading, or the counts of trajectories."""
    if isinstance(found, Trajectories):
        if options.bipartite:
            raise InputError("a trajectory has one kind of state; remove load.bipartite")
        reading = counted(found, options)
    elif options.kind == "trajectory":
        raise InputError("load.kind is trajectory, but the input is a matrix; give one state for each frame")
    elif options.bipartite and not (found.listed or found.sides):
        reading = _padded_to_square(found)
    else:
        reading = found

    require_square(*reading.matrix.shape)
    size = reading.matrix.shape[0]
    if not size:
        raise InputError("the input has no nodes; check the step that made it")
    require_nodes(size)
    require_entries(reading.matrix.nnz)
    nodes = np.arange(size) if reading.nodes is None else reading.nodes
    reading = as_strengths(replace(reading, nodes=nodes), options)
    arcs, reverse, duplicates = summed(reading, nodes)
    return settled(reading, arcs, reverse, 0 if isinstance(found, Trajectories) else duplicates, options)


def summed(reading: Reading, nodes: np.ndarray) -> tuple[sp.csr_array, sp.csr_array, int]:
    """The canonical matrix, its transpose, and the number of entries that repeat an earlier pair."""
    if (ready := _as_it_is(reading)) is not None:
        return ready, ready, 0
    given = reading.matrix.tocoo(copy=False)
    compress = partial(compressed, weighted=reading.weighted)
    if reading.symmetry:
        triangle = compress(given)
        duplicates = given.nnz - triangle.nnz
        triangle.eliminate_zeros()
        arcs = _completed(triangle, reading.symmetry, nodes)
        return arcs, arcs.T.tocsr(), int(duplicates)
    arcs, reverse = (parallel_map if given.nnz > FEW_ENTRIES else map)(compress, [given, given.T])
    duplicates = given.nnz - arcs.nnz
    if not arcs.data.all():
        arcs.eliminate_zeros()
    if not reverse.data.all():
        reverse.eliminate_zeros()
    return arcs, reverse, int(duplicates)


def settled(reading: Reading, arcs: Matrix, reverse: Matrix, duplicates: int, options: ReadOptions) -> Graph:
    """Apply the rules of kind and direction. The matrices may lie on a cluster.

    Args:
        reading: What the input declares, with its nodes. Its matrix serves only to name a line.
        arcs: (n, n) canonical and free of zeros. Only a link of length 0 is infinite.
        reverse: The transpose of `arcs`.
        duplicates: The number of entries that repeated an earlier pair.
        options: The user's options.
    """
    joining_weight = None
    if reading.facts.get("weights") == "lengths":
        arcs, reverse, joining_weight = with_finite_strengths(arcs, reverse)
        if arcs.dtype.kind != "c":
            reading = replace(reading, kind=reading.kind or "graph")  # whatever the inverses sum to
    # Mirroring doubles the sum, and a Laplacian's diagonal doubles it again.
    if reading.weighted and not np.isfinite(4 * sum_rows(arcs, absolute_sum)):
        raise InputError("the weights are so large that their sum overflows; scale them down")

    if options.bipartite is not None:
        reading = replace(reading, bipartite=options.bipartite)
    elif not reading.bipartite:
        require_one_kind(reading, arcs, reverse, duplicates, options)
    if reading.bipartite:
        reading, arcs, reverse = two_sided(reading, arcs, reverse)

    if reading.weighted and arcs.dtype.kind != "c" and options.kind != "matrix":
        arcs, reverse = without_cancelled_entries(arcs, reverse)
    kind, sums = infer_kind(reading, arcs, reverse, options)
    if options.lag and kind not in ("transitions", "counts"):
        raise InputError(f"load.lag means nothing for the kind {kind}; remove it, or set load.kind")
    in_columns = sums is not None and sums.in_columns
    is_laplacian = sums is not None and kind == "graph"
    if in_columns:
        note("The input is in column form, by its sums; the reduced matrix keeps that form.")
        arcs, reverse = reverse, arcs
    if is_laplacian:
        note("The input sums to 0 and was read as a graph's Laplacian; load.kind: matrix keeps it as it is.")
        arcs, reverse = _links_of_laplacian(arcs), _links_of_laplacian(reverse)
    elif sums and (chain := cleaned(arcs, kind, sums)) is not arcs:
        arcs, reverse = chain, transposed(chain)
    matrix, directed = oriented(reading, arcs, reverse, kind, is_laplacian, options)

    nodes = np.asarray(reading.nodes)
    source = {**reading.facts, **tally(matrix, directed), "duplicates": duplicates}
    if reading.weighted and (kind == "graph" or (kind == "matrix" and reading.listed)):
        source.setdefault("weights", "strengths")
    signed = first_signed(matrix, kind, nodes) if reading.weighted else None
    if signed and reading.place and not is_laplacian and (entry := _first_signed(reading.matrix, 0, kind)):
        signed = f"{reading.place(entry[0])}: {entry_text(nodes, *entry[1:])}"
    return Graph(
        matrix,
        nodes,
        kind,
        directed,
        transposed=in_columns and directed,
        lag=options.lag or reading.lag or 1,
        attributes=reading.attributes,
        node_weights=reading.node_weights,
        source=source,
        signed=signed,
        laplacian=is_laplacian,
        sides=reading.sides[1].astype(int) if reading.bipartite and reading.sides else None,
        trajectories=reading.trajectories,
        joining_weight=joining_weight,
    )


def tally(matrix: Matrix, directed: bool) -> dict[str, int]:
    """Edges are ordered pairs, self-loops included, if directed; else unordered pairs of different nodes."""
    loops = int(np.count_nonzero(diagonal(matrix)))
    return {"edges": int(matrix.nnz if directed else (matrix.nnz - loops) // 2), "self_loops": loops}


def first_signed(matrix: Matrix, kind: Kind, nodes: np.ndarray) -> str | None:
    """The first entry that is negative or complex, in words. The diagonal of rates does not count."""
    found = next(filter(None, map_rows(matrix, _first_signed, kind)), None)
    return entry_text(nodes, *found[1:]) if found else None


def _first_signed(block: sp.sparray, start: int, kind: Kind) -> tuple[int, int, int, complex] | None:
    """Its index, row, column and value."""
    if block.dtype.kind != "c" and block.data.min(initial=0) >= 0:
        return None
    rows, columns = block.tocoo().coords
    is_signed = (block.data.real < 0) | np.iscomplex(block.data)
    if kind == "rates":
        is_signed &= rows + start != columns
    first = int(is_signed.argmax()) if is_signed.any() else None
    return None if first is None else (first, rows[first] + start, columns[first], block.data[first])


def _as_it_is(reading: Reading) -> sp.csr_array | None:
    """A large CSR matrix that is already canonical and symmetric. Its arrays are shared, not copied."""
    given = reading.matrix
    if given.format != "csr" or given.dtype != float or not reading.weighted or reading.symmetry:
        return None
    if not FEW_ENTRIES < given.nnz == len(given.data) < 2**31:
        return None
    indices, indptr = (np.require(each, np.int32, ["C", "W"]) for each in (given.indices, given.indptr))
    matrix = csr_view(np.require(given.data, float, ["C", "W"]), indices, indptr, given.shape[1])
    return matrix if is_canonical_and_symmetric(matrix) else None


def _padded_to_square(reading: Reading) -> Reading:
    """An oblong matrix whose rows are one kind of node, and whose columns are another."""
    (rows, columns), entries = reading.matrix.shape, reading.matrix.tocoo()
    every = np.arange(max(rows, columns))
    square = sp.coo_array((entries.data, entries.coords), shape=(len(every), len(every)))
    return replace(reading, matrix=square, sides=(every < rows, every < columns))


def _links_of_laplacian(laplacian: Matrix) -> Matrix:
    return plus_diagonal(scaled(laplacian, np.full(laplacian.shape[0], -1.0)), diagonal(laplacian))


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
