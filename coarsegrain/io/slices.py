"""One network out of several in a file: by its name, by its relation, or at a moment.

`load.key` gives whichever of these the file needs, in that order and joined by colons: `web:likes:2004`.
Times follow the GEXF 1.2 primer, under "Dynamics". Pajek's are a special case of them.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple, TypeVar

from coarsegrain._util.errors import InputError
from coarsegrain.io.checks import choices, chosen_key, shown

Item = TypeVar("Item")
Relation = tuple[str, ...]
"""The words that stand for a relation, such as its number and its name. Without any, an edge is in all."""


class Period(NamedTuple):
    """Its limits are numbers or dates as the file has them, and '' where there is none."""

    start: str = ""
    end: str = ""
    is_start_open: bool = False
    is_end_open: bool = False

    def has_begun(self, moment: float) -> bool:
        start = _limit(self.start, -math.inf)
        return start < moment if self.is_start_open else start <= moment

    def has_ended(self, moment: float) -> bool:
        end = _limit(self.end, math.inf)
        return end <= moment if self.is_end_open else end < moment


Lifetime = tuple[Period, ...]
"""When something exists. Without any period, it always does."""


@dataclass(frozen=True)
class Slice:
    """The relation and the moment to read. None stands for all of them, added up."""

    relation: str | None = None
    moment: float | None = None

    def includes(self, relation: Relation) -> bool:
        return self.relation is None or not relation or self.relation in relation

    def is_alive(self, lifetime: Lifetime) -> bool:
        if self.moment is None or not lifetime:
            return True
        return any(period.has_begun(self.moment) and not period.has_ended(self.moment) for period in lifetime)

    def current(self, history: Sequence[tuple[Lifetime, Item]]) -> list[Item]:
        """The one value that holds at the moment, if any does; or all values, if there is no moment.

        Where a value overlaps one that was declared before it, the earlier one ends as the later begins.
        """
        if self.moment is None:
            return [value for _, value in history]
        found: list[Item] = []
        since = -math.inf
        for lifetime, value in history:
            starts = [_limit(period.start, -math.inf) for period in lifetime if period.has_begun(self.moment)]
            if self.is_alive(lifetime):
                found, since = [value], max(starts, default=-math.inf)
            elif starts and max(starts) >= since:
                found = []
        return found


def chosen_network(networks: Sequence[tuple[str | None, Item]], key: str | None) -> tuple[Item, str | None]:
    """Of networks with their names, the one that `key` names or numbers, and the rest of the key."""
    first, _, rest = (key or "").partition(":")
    if len(networks) == 1:
        name, network = networks[0]
        return network, rest or None if first == name else key
    names = [name or str(number) for number, (name, _) in enumerate(networks, 1)]
    if len(set(names)) < len(names) or (first.isdecimal() and first not in names):
        names = [str(number + 1) for number in range(len(names))]
    return networks[names.index(chosen_key(names, names, first or None, "network"))][1], rest or None


def chosen_slice(key: str | None, relations: Collection[Relation], lifetimes: Collection[Lifetime]) -> Slice:
    """What `key` chooses among the distinct relations and lifetimes of a network. It must choose if several.

    `all` in place of the relation, of the time, or of both, adds them up.
    """
    if key == "all":
        return Slice()
    relations, lifetimes = list(filter(None, relations)), list(filter(None, lifetimes))
    names = list(dict.fromkeys(name for relation in relations for name in relation))
    first, colon, rest = (key or "").partition(":")
    relation, time = None, key
    # Under a single relation, a bare number is a time.
    is_time = len(relations) == 1 and len(lifetimes) > 1 and first.isdecimal() and not colon
    if key in names and not is_time:
        relation, time = key, None
    elif colon and first in (*names, "all"):
        relation, time = None if first == "all" else first, rest
    elif len(relations) > 1:
        raise InputError(f"it holds several relations; set load.key to one of {choices(names)}, or to 'all'")

    if time == "all" or (time is None and len(lifetimes) <= 1):
        return Slice(relation)
    if not lifetimes:
        advice = f"set load.key to one of {choices(names)}" if names else "remove load.key"
        raise InputError(f"it has no relation or time {shown(key)}; {advice}")
    limits = list(
        dict.fromkeys(limit for each in lifetimes for period in each for limit in period[:2] if limit)
    )
    if time is None or _time(time) is None or _is_date(time) != any(map(_is_date, limits)):
        prefix = f"{first}:" if relation or len(relations) > 1 else ""
        cause = "it holds several times" if time is None else f"it has no time like {shown(time)}"
        examples = choices((prefix + limit for limit in limits), 6)
        raise InputError(f"{cause}; set load.key to a moment such as {examples}, or to '{prefix}all'")
    return Slice(relation, _time(time))


def require_some_edge(count: int, key: str | None) -> None:
    if key is not None and not count:
        raise InputError(f"no edge belongs to {shown(key)}; correct load.key")


@lru_cache(1 << 16)
def _time(text: str) -> float | None:
    """A number, or the seconds of an ISO date. A date without a zone is in UTC."""
    try:
        return None if math.isnan(float(text)) else float(text)
    except ValueError:
        pass
    try:
        date = datetime.fromisoformat(text.strip())
    except ValueError:
        return None
    return (date if date.tzinfo else date.replace(tzinfo=UTC)).timestamp()


def _is_date(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return True
    return False


def _limit(text: str, default: float) -> float:
    time = _time(text) if text else default
    if time is None:
        raise InputError(
            f"the time {shown(text)} is neither a number nor a date like 2004-12-31; "
            "correct it, or set load.key to 'all'"
        )
    return time
