"""Whether a larger weight is a stronger tie or a longer one.

Every method takes a weight for a strength, such as a conductance. A length, such as a resistance, is
therefore inverted. That happens before repeated pairs add up, so that parallel lines combine as resistors do.
"""

import re
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import InputError
from coarsegrain._util.run_log import note
from coarsegrain.io.reading import Reading, with_facts
from coarsegrain.io.source import ReadOptions
from coarsegrain.io.tables.titles import plain, with_role
from coarsegrain.linalg.blocks import Matrix, csr_view, map_rows, transform

IMPEDANCE = re.compile(r"[xrz](\W.*)?", re.IGNORECASE)
"""The symbol of a reactance, resistance or impedance, perhaps with a unit. It is one only between buses."""
ZERO_LENGTH_FACTOR = 1e3
"""A link of length 0 is this many times as strong as the strongest other link.

With a much smaller factor its resistance would show in the results. A much larger one would only make the
matrix harder to solve with.
"""


def as_strengths(reading: Reading, options: ReadOptions) -> Reading:
    """The reading, checked, and with any lengths inverted. The fact `weights` then says `lengths`.

    A listed edge of length 0 becomes infinitely strong, until `with_finite_strengths` bounds it.
    """
    if reading.matrix.dtype.kind not in "biufc":
        raise InputError(f"the matrix holds values of the type {reading.matrix.dtype}; give numbers")
    if not reading.weighted:
        return reading
    are_lengths = _holds_lengths(reading, options)
    _require_finite(reading, are_lengths)
    if not are_lengths:
        return reading
    entries = reading.matrix.tocoo()
    is_zero = entries.data == 0
    strengths = 1 / np.where(is_zero, 1.0, entries.data)
    strengths[is_zero] = 0  # in a matrix, 0 is no edge
    if reading.listed:
        strengths[is_zero & (entries.row != entries.col)] = np.inf
    inverted = sp.coo_array((strengths, entries.coords), shape=entries.shape)
    return with_facts(replace(reading, matrix=inverted), weights="lengths")


def with_finite_strengths(arcs: Matrix, reverse: Matrix) -> tuple[Matrix, Matrix, float | None]:
    """A matrix and its transpose with very strong links for those of length 0, and that strength if any."""
    counts, largest = zip(*map_rows(arcs, _infinite_count_and_largest_finite), strict=True)
    if not sum(counts):
        return arcs, reverse, None
    note(f"The ends of each link of length 0 ({sum(counts):,} in all) were joined by a very strong link.")
    strength = ZERO_LENGTH_FACTOR * (max(largest) or 1)
    return transform(arcs, _bounded, strength), transform(reverse, _bounded, strength), strength


def entry_text(nodes: np.ndarray, row: int, column: int, value: complex) -> str:
    """An entry in words, for a message."""
    source, target = (" ".join(str(nodes[end]).split())[:40] for end in (row, column))
    return f"{source} -> {target} weighs {value:g}"


def _require_finite(reading: Reading, are_lengths: bool) -> None:
    """An infinite length is no edge."""
    given = reading.matrix if reading.matrix.format in ("coo", "csr", "csc") else reading.matrix.tocoo()
    if np.isfinite(given.data).all():
        return
    given = given.tocoo()
    is_allowed = np.isfinite(given.data)
    if are_lengths:
        is_allowed |= given.data == np.inf
    if is_allowed.all():
        return
    first = int(is_allowed.argmin())
    entry = entry_text(np.asarray(reading.nodes), given.row[first], given.col[first], given.data[first])
    where = f"{reading.place(first)}: " if reading.place else ""
    or_lengths = (
        ", or set load.weights to lengths if it stands for no edge" if given.data[first] == np.inf else ""
    )
    raise InputError(f"{where}{entry}; weights must be finite, so correct it or remove it{or_lengths}")


def _holds_lengths(reading: Reading, options: ReadOptions) -> bool:
    """`load.weights` decides. Else the format does, or the name of the column, attribute or array."""
    if options.weights:
        return options.weights == "lengths"
    if (options.kind or reading.kind) not in (None, "graph"):
        return False
    columns = reading.facts.get("columns", {})
    title = columns.get("weight")
    name = title if isinstance(title, str) else reading.facts.get("key") or ""
    if "bus" in plain(str(columns.get("source"))) and IMPEDANCE.fullmatch(str(name).strip()):
        return True
    return reading.lengths or bool(with_role([str(name)], "length"))


def _infinite_count_and_largest_finite(block: sp.csr_array, start: int) -> tuple[int, float]:
    is_finite = np.isfinite(block.data)
    return int(np.count_nonzero(~is_finite)), float(abs(block.data[is_finite]).max(initial=0))


def _bounded(block: sp.csr_array, start: int, strength: float) -> sp.csr_array:
    strengths = np.where(np.isfinite(block.data), block.data, strength)
    return csr_view(strengths, block.indices, block.indptr, block.shape[1])
