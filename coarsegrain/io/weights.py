"""Whether a larger weight is a stronger tie or a longer one.

Every method takes a weight for a strength, such as a conductance. A length, such as a resistance, is
therefore inverted. That happens before repeated pairs add up, so that parallel lines combine as resistors do.
"""

import re
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.run_log import note
from coarsegrain.io.reading import Reading, with_facts
from coarsegrain.io.source import ReadOptions
from coarsegrain.io.table import plain
from coarsegrain.linalg.blocks import Matrix, csr_view, map_rows, transform

ZERO_LENGTH_FACTOR = 1e3
"""A link of length 0 is this many times as strong as the strongest other link.

With a much smaller factor its resistance would show in the results. A much larger one would only make the
matrix harder to solve with.
"""

_UNIT = r"((in)?(k?m|[cmun]m|mi|miles?|(kilo)?met(er|re)s?|ft|feet|pu|ohms?(perkm)?))?"
_LENGTH_NAME = re.compile(
    # The length of a border, a call or an overlap is a strength, so only these words may come before it.
    rf"(edge|link|line|branch|road|street|segment|arc|path|route|pipe|cable|total|shape)?len(gths?)?{_UNIT}"
    rf"|(?!inv).*(distance|resistance|reactance|impedance)s?{_UNIT}"
    rf"|dist{_UNIT}|km|miles|(kilo)?met(er|re)s|[xr](pu|ohms?(perkm)?)|br[xr]"
)


def as_strengths(reading: Reading, options: ReadOptions) -> Reading:
    """The reading with its lengths inverted, if it has any, and with the fact `weights` to say so.

    A listed edge of length 0 becomes infinitely strong, until `with_finite_strengths` bounds it.
    """
    if not reading.weighted or not _holds_lengths(reading, options):
        return reading
    entries = reading.matrix.tocoo()
    is_zero = entries.data == 0
    strengths = 1 / np.where(is_zero, 1.0, entries.data)
    strengths[is_zero] = 0  # in a matrix, 0 is no edge
    if reading.listed:
        strengths[is_zero & (entries.row != entries.col)] = np.inf
    inverted = sp.coo_array((strengths, entries.coords), shape=entries.shape)
    return with_facts(replace(reading, matrix=inverted), weights="lengths")


def with_finite_strengths(arcs: Matrix, reverse: Matrix) -> tuple[Matrix, Matrix]:
    """A matrix and its transpose, in which the links of length 0 are far stronger than all others."""
    counts, largest = zip(*map_rows(arcs, _infinite_count_and_largest_finite), strict=True)
    if not sum(counts):
        return arcs, reverse
    note(f"The ends of each link of length 0 ({sum(counts):,} in all) were joined by a very strong link.")
    strength = ZERO_LENGTH_FACTOR * (max(largest) or 1)
    return transform(arcs, _bounded, strength), transform(reverse, _bounded, strength)


def _holds_lengths(reading: Reading, options: ReadOptions) -> bool:
    """`load.weights` decides. Else the format does, or the name of the column, attribute or array."""
    if options.weights:
        return options.weights == "lengths"
    if (options.kind or reading.kind) not in (None, "graph"):
        return False
    columns = reading.facts.get("columns", {})
    name = columns.get("weight") or reading.facts.get("key") or ""
    if {plain(str(title)) for title in columns.values()} == {"bus0", "bus1", "x"}:  # PyPSA's reactance
        return True
    return reading.lengths or bool(_LENGTH_NAME.fullmatch(plain(str(name))))


def _infinite_count_and_largest_finite(block: sp.csr_array, start: int) -> tuple[int, float]:
    is_finite = np.isfinite(block.data)
    return int(np.count_nonzero(~is_finite)), float(abs(block.data[is_finite]).max(initial=0))


def _bounded(block: sp.csr_array, start: int, strength: float) -> sp.csr_array:
    strengths = np.where(np.isfinite(block.data), block.data, strength)
    return csr_view(strengths, block.indices, block.indptr, block.shape[1])
