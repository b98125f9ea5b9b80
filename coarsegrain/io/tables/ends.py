"""Which two columns of a table hold the ends of its edges.

They are those that the header names so, or else the first two. Tables also begin with times, frame numbers
or ids, so two columns that no header vouches for are checked, and the run stops if others fit better.
"""

import re
from collections.abc import Sequence
from itertools import combinations, pairwise

import numpy as np

from coarsegrain._util.errors import InputError
from coarsegrain.io.checks import NEIGHBOUR_GRAPH, choices
from coarsegrain.io.reading import CHAINS
from coarsegrain.io.source import ReadOptions
from coarsegrain.io.tables.cells import Cells, as_text, matching, spread, whole_numbers
from coarsegrain.io.tables.table import SAMPLE_ROWS, Table, konect_form, sample
from coarsegrain.io.tables.titles import end_columns, plain, with_role
from coarsegrain.io.tables.words import BARE_DATE, TIMESTAMP, is_number

CHOOSE_COLUMNS = "set load.columns to [source, target] or [source, target, weight]"
SAME_RANGE = 0.55
"""Two columns of node numbers cover at least this share of their joint range.

With a much smaller share, small whole weights would pass for nodes. Near 1, a list that has the lesser end
first would not.
"""
FEWEST_ROWS = 5
"""In a shorter table, any column of small numbers may look like nodes by chance."""


def usual_ends(table: Table, options: ReadOptions) -> tuple[int, int]:
    """The positions of the source and the target, where the user has not given them."""
    width, header = len(table.columns), table.header or []
    if ends := end_columns(header):
        # `start` and `end` may be dates.
        are_dates = width > 3 and "source" not in map(plain, header) and len(time_columns(table, ends)) == 2
        if not are_dates:
            return ends
    elif konect_form(table) and width > 1:
        return 0, 1

    ids = [index for index, title in enumerate(header) if plain(title) == "id"]
    skipped = set(with_role(header, "row", "weight", "amount")) - (set(ids) if width == 2 else set())
    if arrow_of(table):
        skipped.add(1)
    candidates = [index for index in range(width) if index not in skipped]
    if len(candidates) < 2:
        raise InputError(f"the header {choices(header)} does not name two ends; {CHOOSE_COLUMNS}")
    first, second = candidates[:2]
    if all(word.endswith(":") for word in sample(table.columns[first])):
        raise InputError(
            f"each line seems to list a node's neighbours; set load.format to adjlist, or {CHOOSE_COLUMNS}"
        )
    if not _may_list_edges(table, first, second):
        raise InputError(
            f"with {len(table):,} rows and {width:,} columns it is not a square matrix, nor clearly edges; "
            f"{CHOOSE_COLUMNS}, or load.bipartite for an oblong matrix. {NEIGHBOUR_GRAPH}"
        )

    # Two columns of years, with nothing else to be the ends, are nodes.
    times = time_columns(table, (first, second))
    if len(times) == 1 or (times and width > 3) or (width == 2 and _may_be_trajectory(table)):
        raise InputError(
            f"column {table.titles(*times or [0])} may hold nodes, or times or frame numbers; "
            f"{CHOOSE_COLUMNS}, or to the one column of a trajectory"
        )

    others = sorted({*candidates[2:4], *ids} - {first, second})
    trusts_numbers = options.kind in CHAINS or options.bipartite
    rival = _rival_by_names(table, first, second, others)
    if not rival and not trusts_numbers:
        rival = _rival_by_numbers(table, first, second, others)
    if rival:
        raise InputError(
            f"names recur in column {max(rival) + 1}, so the ends may be {table.titles(first, second)}, "
            f"or {table.titles(*sorted(rival))}; {CHOOSE_COLUMNS}"
        )
    return first, second


def arrow_of(table: Table) -> str | None:
    """The sign between the ends, if the rows are written like `a -> b` or `a -- b`."""
    signs = set(sample(table.columns[1])) if len(table.columns) > 2 else set()
    return signs.pop() if len(signs) == 1 and signs <= {"->", "-->", "→", "-", "--", "<->"} else None


def holds_names(cells: Cells) -> bool:
    """Fractions, and pieces of `(1, 2)` or `1: 2 3`, are names only if the user or a header says so."""
    words = sample(cells)
    if all(re.fullmatch(r"[(\[][^)\]]*|\d+:", word) for word in words):
        return False
    is_fraction = all(map(is_number, words)) and not all(re.fullmatch(r"[+-]?\d+", word) for word in words)
    return not is_fraction or whole_numbers(cells[:SAMPLE_ROWS]) is not None


def time_columns(
    table: Table, columns: Sequence[int], pattern: str = f"{TIMESTAMP}|{BARE_DATE}"
) -> list[int]:
    """Those of the columns that hold times throughout."""
    found = []
    for index in columns:
        cells = table.columns[index]
        first_word = next(filter(None, sample(cells)), "")
        if re.fullmatch(pattern, first_word) and matching(as_text(spread(cells)), f"^({pattern})?$").all():
            found.append(index)
    return found


def _may_list_edges(table: Table, first: int, second: int) -> bool:
    """False for what is likelier to be an oblong matrix, or the features of points."""
    width = len(table.columns)
    if not (holds_names(table.columns[first]) and holds_names(table.columns[second])):
        return False
    if width <= 3 or with_role(table.header or [], "weight"):
        return True
    if not table.is_numeric(0) and all(map(table.is_numeric, range(1, min(width, 50)))):
        return False  # labelled rows of numbers
    if table.header:
        return True
    sources, targets = sample(table.columns[first]), sample(table.columns[second])
    if width == 4:
        return len(table) < 3 or len({*sources, *targets}) > 2  # not 0 and 1 alone
    pairs = set(zip(sources, targets, strict=True))
    is_simple_graph = len(pairs) == len(sources) and all(source != target for source, target in pairs)
    return is_simple_graph and len(table) > 2 * width and not set(sources).isdisjoint(targets)


def _may_be_trajectory(table: Table) -> bool:
    """Evenly spaced frames, beside a few states that come and go."""
    frames, states = whole_numbers(table.columns[0][:SAMPLE_ROWS]), sample(table.columns[1])
    if frames is None or len(frames) < 12 or len(set(np.diff(frames))) > 1 or frames[0] == frames[1]:
        return False
    changes = sum(before != after for before, after in pairwise(states))
    return len(set(states)) <= min(changes, np.sqrt(2 * len(states)))


def _rival_by_names(table: Table, first: int, second: int, others: list[int]) -> tuple[int, int] | None:
    """Two columns, one of them further text, that share names about as well as the first two do."""
    texts = [index for index in others if not table.is_numeric(index)]
    if not texts:
        return None
    columns = [first, second, *texts]
    names = {index: set(spread(table.columns[index])[:2000].to_pylist()) - {""} for index in columns}
    shared = len(names[first] & names[second])
    rivals = (pair for pair in combinations(columns, 2) if pair[1] in texts)
    return next(((one, other) for one, other in rivals if 2 * len(names[one] & names[other]) > shared), None)


def _rival_by_numbers(table: Table, first: int, second: int, others: list[int]) -> tuple[int, int] | None:
    """Two columns of whole numbers that look like ends, where the first two do not.

    Weights can cover the range of the nodes, so it is never enough that another pair looks like ends.
    """
    if not others:
        return None
    sampled = {index: whole_numbers(spread(table.columns[index])) for index in (first, second, *others)}
    whole = {index: values for index, values in sampled.items() if values is not None}
    for one, other in combinations(whole, 2):
        if other in others and _shared_range(whole[one], whole[other]) >= SAME_RANGE:
            rival = [whole_numbers(table.columns[index]) for index in (one, other)]
            if rival[0] is None or rival[1] is None or (rival[0] == rival[1]).any():
                continue  # unrelated numbers meet by chance, and the ends of an edge seldom do
            if _are_unlike_ends(table, first, second, rival[1], keeps_first=one == first):
                return one, other
    return None


def _are_unlike_ends(table: Table, first: int, second: int, rival: np.ndarray, keeps_first: bool) -> bool:
    """Whether the first two columns show a sign that one of them holds times, ids or classes."""
    sources, targets = whole_numbers(table.columns[first]), whole_numbers(table.columns[second])
    if sources is None or targets is None:
        return set(sample(table.columns[first])).isdisjoint(sample(table.columns[second]))
    is_star = not (np.ptp(sources) and np.ptp(targets))
    if is_star or len(table) < FEWEST_ROWS:
        return False
    names = [np.unique(sources), np.unique(targets)]
    shared = len(np.intersect1d(names[0], names[1], assume_unique=True))
    if _shared_range(sources, targets) < 0.5 and 4 * shared < min(map(len, names)):
        return True

    # Row numbers rise throughout. So do both ends of a path, and the children in a tree.
    rows_per_node = len(table) / (float(np.ptp(rival)) + 1)
    first_rises, second_rises = ((np.diff(each) > 0).all() for each in (sources, targets))
    if len(table.columns) > 3 and (first_rises or second_rises):
        return True
    if first_rises and not second_rises and rows_per_node > 1.5:
        return True

    repeats = len(table) - len(np.unique(np.column_stack([sources, targets]), axis=0))
    has_loops = (sources == targets).any()
    # Sorted times beside one end repeat their pairs, and meet that end by chance.
    is_sorted = not keeps_first and (np.diff(sources) >= 0).all()
    if is_sorted and repeats and (has_loops or 2 * repeats > len(table)):
        return True
    # The corners of triangles. At three rows for each node, unrelated numbers would meet six times.
    do_any_meet = has_loops or (rival == sources).any() or (rival == targets).any()
    return repeats > 0 and rows_per_node >= 3 and not do_any_meet


def _shared_range(*columns: np.ndarray) -> float:
    """The share of their joint range that columns of integers all cover."""
    lows, highs = [int(each.min()) for each in columns], [int(each.max()) for each in columns]
    return max(min(highs) - max(lows) + 1, 0) / (max(highs) - min(lows) + 1)
