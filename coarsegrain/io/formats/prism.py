"""Explicit transitions, `from to value [action]`, under the header of PRISM, Storm or MRMC."""

import re
from typing import Any

import numpy as np

from coarsegrain.core.errors import InputError
from coarsegrain.io.cells import integers, matching, numbers, positions
from coarsegrain.io.reading import Reading, from_edges, require_count, require_nodes
from coarsegrain.io.source import Source, declared_sizes
from coarsegrain.io.words import split_words

_KINDS: dict[str, Any] = {"dtmc": "transitions", "ctmc": "rates"}
_NOT_A_CHAIN = "it is a model with choices, not a Markov chain; export the chain that a strategy induces"


def read(source: Source) -> Reading:
    words, at = source.text.first_line("#", "the header")
    model = re.search(
        r"\b([cd]tmc|(po)?mdp|ma|smg)\b", f"{source.text.data[: at.start].decode()} {words[0]}".lower()
    )
    if (model and model[1] not in _KINDS) or (
        len(words) == 3 and not model and all(map(str.isdecimal, words))
    ):
        raise InputError(f"line {at.line}: {_NOT_A_CHAIN}")
    size = count = None
    first = int(words[0].upper() == "STATES")
    if first:
        (size,) = declared_sizes(words[1:], at.line, "the number of states", (1,))
        words, at = at.next().first_line("#", "the number of transitions")
        (count,) = declared_sizes(words[1:], at.line, "the number of transitions", (1,))
    elif words[0].lower() not in _KINDS:
        size, count = declared_sizes(
            words, at.line, "'dtmc', 'ctmc' or the numbers of states and transitions", (2,)
        )
    body = split_words(at.next().without_comments("#"), 4)
    body.require_widths(3, 4, "a transition has 3, and perhaps an action")
    if (body.widths == 4).any() and (choice := matching(body.columns[3], r"^[\d.]")).any():
        raise InputError(f"{body.place(int(choice.argmax()))}: {_NOT_A_CHAIN}")
    if count is not None:
        require_count(len(body), count, "transitions", at.line)
    if size is None:
        size = 1 + max(
            int(integers(cells, body.place, "state").max(initial=-1)) for cells in body.columns[:2]
        )
    require_nodes(size)
    sources, targets = (positions(cells, body.place, size, first) for cells in body.columns[:2])
    return from_edges(
        sources, targets, numbers(body.columns[2], body.place), np.arange(first, first + size),
        directed=True, kind=_KINDS[model[1]] if model else None, fallback_kind="rates", place=body.place,
    )  # fmt: skip
