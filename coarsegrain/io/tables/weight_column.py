"""Which column of a list of edges holds the weights.

The header decides if there is one, and otherwise it is the column after the ends, as networkx and igraph have
it. How the numbers are spread plays no part, because no user could predict the outcome.
"""

import numpy as np

from coarsegrain._util.errors import InputError
from coarsegrain._util.run_log import note
from coarsegrain.io.checks import choices
from coarsegrain.io.reading import CHAINS
from coarsegrain.io.source import ReadOptions
from coarsegrain.io.tables.cells import named, spread
from coarsegrain.io.tables.ends import CHOOSE_COLUMNS, time_columns
from coarsegrain.io.tables.numbers import numbers
from coarsegrain.io.tables.table import Table, konect_form, sample
from coarsegrain.io.tables.titles import end_columns, with_role
from coarsegrain.io.tables.words import TIMESTAMP


def usual_weight(table: Table, ends: tuple[int, int], options: ReadOptions) -> int | None:
    """The position of the weights, where the user has not given it. None if every row weighs 1."""
    header = table.header or []
    others = [index for index in range(len(table.columns)) if index not in ends]
    is_declared = not header and (konect_form(table) or ("key" in table.facts and "sheet" not in table.facts))
    declared = others if is_declared else [index for index in with_role(header, "weight") if index in others]
    if declared:
        return declared[0]

    numeric = [index for index in others if table.is_numeric(index)]
    # Under such a title, cells like `12 km` are faulty weights, which must not be passed over.
    titled = [index for index in with_role(header, "amount", "length") if index in others]
    numeric = sorted({*numeric, *(index for index in titled if _begin_with_digits(table, index))})
    amounts = [index for index in with_role(header, "amount") if index in numeric]
    candidates = amounts or _unexplained(table, numeric, ends)
    if header and len(candidates) > 1:
        raise InputError(
            f"of columns {table.titles(*candidates[:6])}, any may be the weight; {CHOOSE_COLUMNS}"
        )
    if not candidates:
        if unused := numeric if header else others:
            titles = choices(map(table.title, unused))
            note(f"Every row weighs 1, and column {titles} is not used; {CHOOSE_COLUMNS}.")
        return None

    weight = candidates[0]
    if not amounts and options.kind not in CHAINS and _may_be_times(table, weight, ends):
        raise InputError(
            f"column {table.titles(weight)} may be a weight, or a time or an id; {CHOOSE_COLUMNS}"
        )
    if len(others) > 1:
        note(f"Column {table.titles(weight)} was taken for the weights; see load.columns.")
    return weight


def _begin_with_digits(table: Table, index: int) -> bool:
    return all(word[:1].isdigit() for word in sample(table.columns[index]))


def _unexplained(table: Table, numeric: list[int], ends: tuple[int, int]) -> list[int]:
    """Those of the columns of numbers that hold neither times nor codes."""
    header = table.header or []
    explained = {*with_role(header, "time", "code"), *time_columns(table, numeric, TIMESTAMP)}
    explained.update(with_role(header[:1], "row"))
    # The ends may be given twice, by name and by number.
    other_titles = ["" if index in ends else title for index, title in enumerate(header)]
    if (again := end_columns(other_titles)) and not any(map(table.is_numeric, ends)):
        explained.update(again)
    return [index for index in numeric if index not in explained]


def _may_be_times(table: Table, index: int, ends: tuple[int, int]) -> bool:
    """Whether the column holds years or dates, or never falls while pairs repeat, as in a log of events."""
    try:
        values = numbers(spread(table.columns[index]), table.place, decimal=table.decimal).real
        with np.errstate(all="ignore"):
            steps = np.diff(values)
        if steps.any() and time_columns(table, [index]):
            return True
        if not (steps >= 0).all() or np.count_nonzero(steps) < 2:
            return False
        (sources, targets), _ = named([spread(table.columns[end]) for end in ends], table.place, table.typed)
    except InputError:  # reading the whole column will name the faulty line
        return False
    return len(np.unique(np.column_stack([sources, targets]), axis=0)) < len(sources)
