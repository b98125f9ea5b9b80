"""Explicit transitions, `from to value [action]`, under the header of PRISM or Storm."""

import re
from typing import Any

import numpy as np

from coarsegrain._util.errors import InputError
from coarsegrain.io.cells import matching, numbers, positions
from coarsegrain.io.checks import MOST_NODES, declared_sizes, require_count, require_nodes
from coarsegrain.io.fields import split
from coarsegrain.io.reading import Reading, from_edges
from coarsegrain.io.source import Source


def read(source: Source) -> Reading:
    words, at = source.text.first_line("#", "the header")
    header = f"{source.text.data[: at.start].decode()} {words[0]}".lower()
    model = "".join(re.findall(r"\b([cd]tmc|(?:po)?mdp|ma|smg)\b", header)[:1])
    body = split(at.next().without_comments("#"), 4)
    has_choices = body.counts.max(initial=0) > 3 and matching(body.columns[3], r"^[\d.]").any()
    if model not in ("", "dtmc", "ctmc") or has_choices:
        raise InputError("it has choices, so it is not a Markov chain; export the chain of one strategy")
    size = 0
    if words[0].lower() != model:
        size, count = declared_sizes(words, at.line, "'dtmc', 'ctmc' or two sizes", (2,))
        require_count(len(body), count, "transitions", at.line)
        require_nodes(size, f"line {at.line}: ")
    body.require_widths(3, 4, "a transition has 3, and perhaps an action")
    sources, targets = (positions(cells, body.place, size or MOST_NODES, 0) for cells in body.columns[:2])
    require_nodes(size := size or int(np.append(sources, targets).max(initial=-1)) + 1)
    values = numbers(body.columns[2], body.place)
    is_discrete = model == "dtmc" if model else np.allclose(np.bincount(sources, values)[sources], 1, 1e-3)
    said: Any = {"kind": "transitions" if is_discrete else "rates", "directed": True, "place": body.place}
    return from_edges(sources, targets, values, np.arange(size), **said)
