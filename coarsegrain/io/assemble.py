"""From what a reader found to a `Graph`."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain.core.blocks import csr_view
from coarsegrain.core.data import Graph, Kind
from coarsegrain.core.errors import InputError
from coarsegrain.core.journal import note
from coarsegrain.core.memory import require_memory
from coarsegrain.core.threads import parallel_map
from coarsegrain.io.direction import ROUNDING, completed, oriented
from coarsegrain.io.kinds import Verdict, judge, profile
from coarsegrain.io.names import name_array, numbered
from coarsegrain.io.options import Load
from coarsegrain.io.reading import Reading, Trajectories, from_edges, require_nodes, require_square

CHAINS = ("transitions", "counts", "rates")
BYTES_PER_ENTRY = 60


def assemble(reading: Reading | Trajectories, options: Load) -> Graph:
    if isinstance(reading, Trajectories):
        reading = _counted(reading, options)
    elif options.kind == "trajectory":
        raise InputError(
            "load.kind is trajectory, but the input is a graph or a matrix; give one state for each frame"
        )
    require_square(*reading.matrix.shape)
    size = reading.matrix.shape[0]
    if not size:
        raise InputError("the input has no nodes; check the step that made it")
    require_nodes(size)
    require_memory(
        reading.matrix.nnz * BYTES_PER_ENTRY,
        f"a matrix of {reading.matrix.nnz:,} entries",
        "use a machine with more memory",
    )
    nodes = np.arange(size) if reading.nodes is None else reading.nodes
    reading = replace(reading, nodes=nodes)
    arcs, reverse, duplicates = _summed(reading, nodes)
    verdict = _verdict(reading, arcs, reverse, options)
    if verdict.transposed:
        arcs, reverse = reverse, arcs
    if verdict.laplacian:
        arcs, reverse = (sp.diags_array(each.diagonal(), format="csr") - each for each in (arcs, reverse))
    matrix, directed = _directed(reading, arcs, reverse, verdict, options)
    if options.lag and verdict.kind not in ("transitions", "counts"):
        raise InputError(
            "load.lag belongs to trajectories, counts and transitions, and the input is of the kind "
            f"{verdict.kind}; remove it, or set load.kind"
        )
    source = {**reading.facts, **tally(matrix, directed), "duplicates": duplicates}
    if "frames" in source:
        source["duplicates"] = 0
    if signed := _first_signed(reading, matrix, verdict):
        source["signed"] = signed
    return Graph(
        matrix,
        nodes,
        verdict.kind,
        directed,
        verdict.transposed and directed,
        options.lag or reading.lag or 1,
        reading.attributes,
        reading.node_weights,
        source=source,
    )


def tally(matrix: sp.csr_array, directed: bool) -> dict[str, int]:
    """Edges are ordered pairs, self-loops included, if directed; else unordered pairs of different nodes."""
    loops = int(np.count_nonzero(matrix.diagonal()))
    return {"edges": int(matrix.nnz if directed else (matrix.nnz - loops) // 2), "self_loops": loops}


def canonical(matrix: sp.sparray) -> sp.csr_array:
    """A CSR copy with sorted, summed entries, in double precision and with the smallest indices that fit."""
    kind = np.complex128 if matrix.dtype.kind == "c" and matrix.data.imag.any() else np.float64
    data = (matrix.data.real if kind is np.float64 else matrix.data).astype(kind, copy=matrix.format == "csr")
    index = sp.get_index_dtype(maxval=max(matrix.nnz, matrix.shape[0]))
    if matrix.format == "coo":
        ends = tuple(each.astype(index, copy=False) for each in matrix.coords)
        return sp.csr_array((data, ends), shape=matrix.shape)
    copy = sp.csr_array((data, matrix.indices.astype(index), matrix.indptr.astype(index)), shape=matrix.shape)
    copy.sum_duplicates()
    return copy


def pair_counts(pairs: sp.coo_array) -> sp.csr_array:
    """How often each pair occurs. One sort of packed keys is several times faster than SciPy's conversion."""
    keys = np.left_shift(pairs.row, 32, dtype=np.int64)
    keys |= pairs.col
    keys.sort()
    repeats = np.flatnonzero(keys[1:] == keys[:-1])
    if len(repeats):
        keys = np.delete(keys, repeats)
    index, size = sp.get_index_dtype(maxval=len(keys)), pairs.shape[0]
    indptr = np.searchsorted(keys, np.arange(size + 1, dtype=np.int64) << 32).astype(index)
    indices = keys.astype(np.int32).astype(index, copy=False)
    counts = keys.view(np.float64)
    counts.fill(1)
    np.add.at(counts, repeats - np.arange(len(repeats)), 1.0)
    return csr_view(counts, indices, indptr, size)


def _counted(trajectories: Trajectories, options: Load) -> Reading:
    """Sliding-window counts: every pair of frames that are `lag` apart in one run."""
    if options.kind not in (None, "trajectory", "counts"):
        raise InputError(
            f"load.kind is {options.kind}, but the input is a single column, which can only be a trajectory; "
            "remove load.kind, or set load.separator"
        )
    runs, lag = [run for run in trajectories.runs if len(run)], options.lag or 1
    if (longest := max(map(len, runs), default=0)) <= lag:
        raise InputError(
            f"the longest trajectory has {longest:,} frames, too few for a lag of {lag:,}; "
            "give more frames or a smaller load.lag"
        )
    if all(run.dtype.kind in "iu" for run in runs):
        frames, states = numbered([run.astype(np.int64, copy=False) for run in runs])
        if states[0] < 0:
            note(
                f"State {states[0]} is a state like any other. If it marks unassigned frames, cut the "
                "trajectory at them."
            )
    else:
        position: dict[str, int] = {}
        frames = [
            np.array([position.setdefault(str(state), len(position)) for state in run.tolist()])
            for run in runs
        ]
        states = name_array(position)
    if short := sum(len(run) <= lag for run in runs):
        note(f"{short} of the trajectories are no longer than the lag and add no counts.")
    before, after = (
        np.concatenate([run[:-lag] for run in frames]),
        np.concatenate([run[lag:] for run in frames]),
    )
    facts = {
        **trajectories.facts,
        "layout": "trajectory",
        "trajectories": len(runs),
        "frames": sum(map(len, runs)),
    }
    return from_edges(before, after, None, states, kind="counts", facts=facts)


def _summed(reading: Reading, nodes: np.ndarray) -> tuple[sp.csr_array, sp.csr_array, int]:
    """The canonical matrix, its transpose, and the number of entries that repeat an earlier pair."""
    given = reading.matrix if reading.matrix.format in ("coo", "csr") else reading.matrix.tocoo()
    if given.dtype.kind not in "biufc":
        raise InputError(f"the matrix holds values of the type {given.dtype}; give numbers")
    if reading.weighted and not (finite := np.isfinite(given.data)).all():
        raise InputError(
            f"{_entry(replace(reading, matrix=given), int(finite.argmin()))}; "
            "weights must be finite, so correct it or remove it"
        )
    compress = (
        pair_counts if given.format == "coo" and given.dtype != bool and not reading.weighted else canonical
    )
    if given.format == "coo" and not reading.symmetry:
        arcs, reverse = parallel_map(compress, [given, given.T])
    else:
        arcs, reverse = compress(given), None
    duplicates = given.nnz - arcs.nnz
    if reading.symmetry:
        arcs = completed(arcs, reading.symmetry, nodes)
    reverse = arcs.T.tocsr() if reverse is None else reverse
    if compress is canonical:
        with np.errstate(over="ignore"):
            if not np.isfinite(4 * np.abs(arcs.data).sum()):
                raise InputError("the weights are so large that their sum overflows; scale them down")
        if not (arcs.data.all() and reverse.data.all()):
            arcs.eliminate_zeros()
            reverse = arcs.T.tocsr()
    return arcs, reverse, int(duplicates)


def _verdict(reading: Reading, arcs: sp.csr_array, reverse: sp.csr_array, options: Load) -> Verdict:
    declared: Kind | None = reading.kind if options.kind in (None, "trajectory") else options.kind  # type: ignore[assignment]
    if arcs.dtype.kind == "c":
        return Verdict(declared or "matrix")
    if not reading.weighted and declared != "transitions":
        return Verdict(declared or reading.fallback_kind)
    seen = profile(arcs, reverse)
    # Ones that happen to stand alone in their rows are edges, unless only a chain would be written so.
    is_plain = seen.is_uniform and seen.most == 1 and (reading.listed or (arcs != reverse).nnz == 0)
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
    reading: Reading, arcs: sp.csr_array, reverse: sp.csr_array, verdict: Verdict, options: Load
) -> tuple[sp.csr_array, bool]:
    rounding = 1e-6 if reading.matrix.dtype in (np.float32, np.complex64) else ROUNDING
    is_undirected = options.directed is False or (options.directed is None and reading.directed is False)
    if verdict.kind in CHAINS:
        if (
            is_undirected
            and verdict.kind == "counts"
            and not (reading.listed and "frames" not in reading.facts)
        ):
            note("The counts of the two directions were averaged.")
            return (arcs + reverse) / 2, True
        return oriented(arcs, reverse, listed=True, declared=False)[0] if is_undirected else arcs, True
    if options.directed and reading.directed is not False:
        return arcs, True
    declared = False if is_undirected or reading.directed is False else reading.directed
    listed = reading.listed and not verdict.laplacian
    matrix, directed = oriented(arcs, reverse, listed=listed, declared=declared, rounding=rounding)
    return matrix, directed or bool(options.directed)


def _first_signed(reading: Reading, matrix: sp.csr_array, verdict: Verdict) -> str | None:
    """The first entry that is negative or complex, and stays so."""
    if not reading.weighted or (matrix.dtype.kind != "c" and matrix.data.min(initial=0) >= 0):
        return None
    for candidate in (reading, replace(reading, matrix=matrix, place=None)):
        entries: Any = candidate.matrix.tocoo()
        signed = (entries.data.real < 0) | (entries.data.imag != 0)
        if verdict.kind == "rates":
            signed &= entries.row != entries.col
        if signed.any():
            return _entry(replace(candidate, matrix=entries), int(signed.argmax()))
    return None


def _entry(reading: Reading, index: int) -> str:
    entries: Any = reading.matrix.tocoo()
    assert reading.nodes is not None
    first, second = (str(reading.nodes[end[index]])[:40] for end in entries.coords)
    where = f"{reading.place(index)}: " if reading.place else ""
    return f"{where}{first} -> {second} weighs {entries.data[index]:g}"
