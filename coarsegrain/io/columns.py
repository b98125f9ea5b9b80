"""Which columns of a table are the ends and the weight of an edge."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import permutations

import numpy as np

from coarsegrain._util.errors import InputError
from coarsegrain._util.run_log import note
from coarsegrain.io.cells import Cells, as_text, joined, matching, numbers, whole_numbers
from coarsegrain.io.checks import choices, shown
from coarsegrain.io.reading import CHAINS
from coarsegrain.io.source import ReadOptions
from coarsegrain.io.table import DATE, STAMP, Table, end_columns, is_number, plain, sample, with_role

ROLES = ("source", "target", "weight")
_CHOOSE = "set load.columns to [source, target] or [source, target, weight]"


def edge_columns(table: Table, options: ReadOptions) -> tuple[int, int, int | None]:
    """The positions of the source, target and weight columns."""
    given = options.columns or {}
    roles = dict(zip(ROLES, [*given, None], strict=False)) if isinstance(given, list) else given
    found = {role: None if each is None else table.find(each, "load.columns") for role, each in roles.items()}
    source, target = found.get("source"), found.get("target")
    if source is None or target is None:
        first, second = _usual_ends(table, options)
        source, target = first if source is None else source, second if target is None else target
    if len({source, target, found.get("weight")}) < 3:
        raise InputError(f"one column is given two roles; {_CHOOSE}")
    weight = found["weight"] if "weight" in found else _usual_weight(table, (source, target), options)
    return source, target, weight


def is_konect(table: Table) -> re.Match[str] | None:
    """KONECT's first line: the direction and the kind of weights. Its columns are ends, weight and time."""
    return re.match(r"\s*%\s*(a?sym|bip)\b[ \t]*(\w*)", table.remarks)


def holds_names(cells: Cells) -> bool:
    """Fractions, and pieces of `(1, 2)` or `1: 2 3`, are names only if the user or a header says so."""
    words = sample(cells)
    if all(re.fullmatch(r"[(\[][^)\]]*|\d+:", word) for word in words):
        return False
    is_fraction = all(map(is_number, words)) and not all(re.fullmatch(r"[+-]?\d+", word) for word in words)
    return not is_fraction or whole_numbers(cells[:200]) is not None


def _usual_ends(table: Table, options: ReadOptions) -> tuple[int, int]:
    """Those that are named so; else the first two that can be, unless another pair is as plausible."""
    width, header = len(table.columns), table.header or []
    ends = end_columns(header) or (is_konect(table) and width > 1 and (0, 1))
    if ends and (width < 4 or not header or "source" in map(plain, header) or _times(table, ends) != [*ends]):
        return ends
    skipped = {k for role in ("row", "weight", "amount") for k in with_role(header, role)}
    ids = {k for k in with_role(header, "key") if plain(header[k]) == "id"}
    first, second, *others = [k for k in range(width + 2) if k not in skipped or (width == 2 and k in ids)]
    if second >= width:
        raise InputError(f"the header {choices(header)} does not name two ends; {_CHOOSE}")
    is_full = width > 3 and not table.is_numeric(0) and all(map(table.is_numeric, range(1, min(width, 50))))
    is_wide = (is_full and not with_role(header, "weight")) or (width > 4 and not header)
    if is_wide or not all(holds_names(table.columns[k]) for k in (first, second)):
        cause = f"with {len(table):,} rows and {width:,} columns it is not a square matrix, nor clearly edges"
        raise InputError(f"{cause}; {_CHOOSE}, or load.bipartite for an oblong matrix")
    times = _times(table, (first, second))
    if len(times) == 1 or (times and width > 3) or (width == 2 and _may_be_trajectory(table)):
        cause = f"column {_titles(table, *times or [0])} may hold nodes, or times or frame numbers"
        raise InputError(f"{cause}; {_CHOOSE}, or to the one column of a trajectory")
    others = sorted({*others[:-2][:2], *ids} - {first, second})
    trusts_numbers = bool(options.kind in CHAINS or options.bipartite)
    for kept, other in permutations([first, second, *others], 2):
        replaced = second if kept == first else first
        if other in others and _is_rival(table, kept, replaced, other, trusts_numbers or kept in others):
            readings = f"{_titles(table, first, second)}, or {_titles(table, *sorted((kept, other)))}"
            raise InputError(f"names recur in column {other + 1}, so the ends may be {readings}; {_CHOOSE}")
    return first, second


def _usual_weight(table: Table, ends: tuple[int, int], options: ReadOptions) -> int | None:
    """The one that is named so; else the only column of numbers that are not times or ids."""
    header, others = table.header or [], [index for index in range(len(table.columns)) if index not in ends]
    known = others if is_konect(table) and not header else with_role(header, "weight")
    if known := [index for index in known if index in others]:
        return known[0]
    numeric = [k for k in others if table.is_numeric(k) and not (k == 0 and k in with_role(header, "row"))]
    amounts = [index for index in with_role(header, "amount") if index in numeric]
    likely = amounts or sorted(
        {*numeric} - {*with_role(header, "not a weight"), *_times(table, numeric, STAMP)}
    )
    if len(likely) > 1:
        raise InputError(f"of columns {_titles(table, *likely[:6])}, any may be the weight; {_CHOOSE}")
    if likely and not amounts and options.kind not in CHAINS and _may_be_clock(table, likely[0], ends):
        raise InputError(f"column {_titles(table, *likely)} may be a weight, or a time or an id; {_CHOOSE}")
    if likely and (header or likely != others):
        note(f"Column {_titles(table, *likely)} was taken for the weights; see load.columns.")
    elif not likely and (unused := numeric if header else others):
        note(f"Every row weighs 1, and column {choices(map(table.title, unused))} is not used; {_CHOOSE}.")
    return next(iter(likely), None)


def _titles(table: Table, *columns: int) -> str:
    return " and ".join(shown(table.title(index)) for index in columns)


def _spread(table: Table, index: int) -> Cells:
    """Rows from all over the column, in order."""
    cells, starts = table.columns[index], np.linspace(0, len(table) - 500, 40).astype(int)
    return cells if len(table) <= 20_000 else joined([cells[start : start + 500] for start in starts])


def _times(table: Table, columns: Sequence[int], pattern: str = f"{STAMP}|{DATE}") -> list[int]:
    """Those of the columns that hold times throughout."""
    likely = [k for k in columns if re.fullmatch(pattern, next(filter(None, sample(table.columns[k])), ""))]
    return [k for k in likely if matching(as_text(_spread(table, k)), f"^({pattern})?$").all()]


def _may_be_clock(table: Table, index: int, ends: tuple[int, int]) -> bool:
    """Numbers that are named or spread like times, or look like dates, or never fall, or number the rows."""
    if index in with_role(table.header or [], "duration"):
        return True
    with suppress(InputError), np.errstate(all="ignore"):  # reading the weights names a faulty line
        steps = np.diff(values := numbers(_spread(table, index), table.place, decimal=table.decimal).real)
        is_rising = (steps >= 0).all() and np.count_nonzero(steps) > 1
        is_counter = (np.diff(np.sort(values)) == 1).all()
        is_long = len(values) >= (5 if is_rising and is_counter else 8)
        is_log = isinstance(table.title(index), int) and _are_moments(values, table, ends)
        return bool((is_long and (is_rising or is_counter)) or is_log or _times(table, [index]))
    return False


def _are_moments(values: np.ndarray, table: Table, ends: tuple[int, int]) -> bool:
    """Moments fill a period evenly, whereas amounts crowd at the low end.

    So do weights that are drawn at random, but they are small, are not 0, and come once for each pair.
    """
    distinct = np.unique(values)
    if len(distinct) <= 12 or distinct[0] < 0 or distinct[-1] <= 20:
        return False
    shares = (np.sort(values) - distinct[0]) / np.ptp(distinct)
    unevenness = abs(shares - np.linspace(0, 1, len(values))).max() - 1.2 / len(values) ** 0.5
    pairs = list(zip(*(sample(table.columns[end]) for end in ends), strict=True))
    if distinct[0] == 0 or len(set(pairs)) < 0.8 * len(pairs):
        return unevenness < 0.1
    is_regular = np.allclose(gaps := np.diff(distinct), gaps[0]) and len(distinct) == len(values)
    return is_regular or (unevenness < 0 and distinct[-1] > (101 if (distinct % 1).any() else 1000))


def _may_be_trajectory(table: Table) -> bool:
    """Evenly spaced frames beside a few states that come and go."""
    frames, states = whole_numbers(table.columns[0][:200]), sample(table.columns[1])
    if frames is None or len(frames) < 12 or len(set(np.diff(frames))) > 1 or frames[0] == frames[1]:
        return False
    return len(set(states)) <= min(sum(map(str.__ne__, states, states[1:])), (2 * len(states)) ** 0.5)


def _overlap(*columns: np.ndarray) -> float:
    """The share of their joint range that columns of integers all cover."""
    lows, highs = [int(each.min()) for each in columns], [int(each.max()) for each in columns]
    return max(min(highs) - max(lows) + 1, 0) / (max(highs) - min(lows) + 1)


def _is_rival(table: Table, kept: int, replaced: int, other: int, trusts_numbers: bool) -> bool:
    """Whether `other` goes with the column `kept` as well as `replaced` does. Ends share their names."""
    columns = [_spread(table, index) for index in (kept, replaced, other)]
    if not table.is_numeric(other):
        names, theirs, others = (set(cells[:2000].to_pylist()) - {""} for cells in columns)
        return 2 * len(names & others) > len(names & theirs)
    end, usual, rival = map(whole_numbers, columns)
    if end is None or rival is None or trusts_numbers or (likeness := _overlap(end, rival)) < 0.5:
        return False
    if usual is None or len(end) < 5 or usual.min() == usual.max():
        return usual is None and set(sample(columns[0])).isdisjoint(sample(columns[1]))
    # Unrelated numbers of one range meet by chance, and the ends of an edge seldom do.
    loops, is_rising = np.count_nonzero(end == rival), (np.diff(usual) >= 0).all()
    is_triple = likeness > 0.7 and len(end) > 1.5 * np.ptp(rival) + 8 and not loops + (usual == rival).sum()
    is_triple |= (usual < end).all() and (end < rival).all() and rival.max() <= end.max() + 2
    parents, children = (end, usual) if kept < replaced else (usual, end)
    if (parents < children).all() and len(np.unique(children)) == len(children):  # a tree
        return bool(is_triple)
    is_as_good = is_rising and likeness >= _overlap(end, usual) and loops <= np.count_nonzero(end == usual)
    return bool(is_triple or is_as_good or likeness > 1.5 * _overlap(end, usual))
