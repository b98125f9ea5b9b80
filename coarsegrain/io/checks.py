"""The refusals that every reader shares. Each names the place, the cause and the way out."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from coarsegrain._util.errors import CoarsegrainError, InputError
from coarsegrain._util.memory import require_memory
from coarsegrain._util.run_log import note

MOST_NODES = 2**31 - 1
"""Nodes are numbered by 32-bit integers."""
BYTES_PER_NODE = 100
"""The memory that a node is taken to need, so that an absurd count in a header is refused before it is
used."""
BYTES_PER_ENTRY = 60
"""The peak memory of reading. With much less, too large a file would end in a crash, not a refusal."""
NEIGHBOUR_GRAPH = (
    "If the rows are points, give the graph of their nearest neighbours: `from sklearn.neighbors import "
    "kneighbors_graph; graph = kneighbors_graph(points, 15)`, as in docs/guides/learning.md"
)


def chosen_key(names: Sequence[str], likely: Sequence[str], key: str | None, what: str) -> str:
    """The user's `key` among `names`, or else the only likely one. `what` says what the names stand for."""
    if key is not None and key in names:
        return key
    if not names:
        raise InputError(f"the input holds no {what}; check the step that made it")
    if key is not None:
        raise InputError(f"there is no {what} {shown(key)}; set load.key to one of {choices(names)}")
    likely = likely or names
    if len(likely) > 1:
        raise InputError(f"it is not clear which {what} to read; set load.key to one of {choices(likely)}")
    if len(names) > 1:
        note(f"Of {choices(names)}, the {what} {shown(likely[0])} was read; load.key chooses another.")
    return likely[0]


def refuse_first(is_wrong: np.ndarray, message: Callable[[int], str]) -> None:
    """If any entry is wrong, raise the `message` for the position of the first."""
    if is_wrong.any():
        raise InputError(message(int(is_wrong.argmax())))


def refuse_torch(data: Any) -> None:
    if any(kind.__module__.split(".")[0] in ("torch", "torch_geometric") for kind in type(data).__mro__):
        raise InputError(
            f"a {type(data).__name__} of PyTorch is read by the plugin coarsegrain-pyg; "
            "use its transform, or give NumPy or SciPy arrays"
        )


def require_square(
    rows: int, columns: int, way_out: str = "give a row and a column for each node", afterthought: str = ""
) -> None:
    if rows != columns:
        advice = f"{way_out}, or set load.bipartite if they are two kinds of node"
        message = f"the matrix is not square: it has {rows:,} rows and {columns:,} columns; {advice}"
        raise InputError(f"{message}. {afterthought}" if afterthought else message)


def require_nodes(count: int, where: str = "") -> None:
    """Refuse a declared number of nodes before anything of that size exists."""
    if count > MOST_NODES:
        raise InputError(f"{where}{count:,} nodes are over the limit of {MOST_NODES:,}; check that number")
    advice = "check the declared size, or use a machine with more memory"
    require_memory(count * BYTES_PER_NODE, f"{where}a graph of {count:,} nodes", advice)


def require_entries(count: int) -> None:
    require_memory(
        count * BYTES_PER_ENTRY, f"a matrix of {count:,} entries", "use a machine with more memory"
    )


def declared_sizes(words: list[str], line: int, expected: str, counts: tuple[int, ...]) -> list[int]:
    """The whole numbers of a line that declares sizes. `counts` says how many there may be."""
    if len(words) not in counts or not all(re.fullmatch("[0-9]{1,30}", word) for word in words):
        raise unexpected(line, expected, " ".join(words))
    return list(map(int, words))


def unexpected(line: int, expected: str, found: str) -> InputError:
    advice = "correct it, or set load.format if the file has another format, such as table"
    return InputError(f"line {line}: expected {expected} and found {shown(found)}; {advice}")


def require_count(found: int, declared: int, what: str, line: int) -> None:
    if found != declared:
        advice = "it is cut short: copy it again" if found < declared else "remove the rest"
        cause = f"{declared:,} {what} are declared and the file holds {found:,}"
        raise InputError(f"line {line}: {cause}; {advice}, or correct this line")


def shown(value: Any) -> str:
    """A piece of the input, short and harmless enough for a message."""
    text = str(value)
    return repr(text if len(text) <= 40 else text[:37] + "...")


def choices(names: Any, most: int = 12) -> str:
    """The first of the names, as a list for a message."""
    names = list(names)
    return ", ".join(map(shown, names[:most])) + (", ..." if len(names) > most else "")


@contextmanager
def library_reading(what: str) -> Iterator[None]:
    """Libraries raise almost anything on a damaged file."""
    try:
        yield
    except (CoarsegrainError, MemoryError):
        raise
    except Exception as fault:
        cause = " ".join(str(fault).split())[:200] or type(fault).__name__
        raise InputError(
            f"it cannot be read as {what} ({cause}); if it is damaged or cut short, copy it again, "
            "and otherwise set load.format"
        ) from fault


@contextmanager
def about_file(name: Any) -> Iterator[None]:
    """Begin the message of any refusal with the file's name."""
    try:
        yield
    except InputError as fault:
        joint = ", " if re.match(r"(line|row) \d", str(fault)) else ": "
        raise InputError(f"{name}{joint}{fault}") from fault.__cause__
    except OSError as fault:
        raise InputError(f"{name}: {str(fault.strerror or fault).lower()}; give a readable file") from None
    except MemoryError:
        raise InputError(f"{name}: it does not fit in the free memory; use a machine with more") from None
