"""Explicit transitions, `from to value [action]`, under the header of PRISM or Storm."""

import re
from typing import Any

import numpy as np

from coarsegrain._util.errors import InputError
from coarsegrain.io.cells import matching, numbers, positions
from coarsegrain.io.checks import MOST_NODES, choices, declared_sizes, require_count, require_nodes, shown
from coarsegrain.io.fields import split
from coarsegrain.io.names import find_names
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


def read_labels(source: Source, states: np.ndarray) -> dict[str, np.ndarray]:
    """For each label, whether each state has it. PRISM numbers its labels and Storm spells them out."""
    head = re.match(
        r'\s*#DECLARATION([^#]*)#END|(?:\s*#.*)*((?:\s*\d+="[^"]*")+)', text := source.read_text()
    )
    if not head:
        raise InputError(
            """expected '#DECLARATION' or '0="init"' first; give a .lab file of PRISM or Storm"""
        )
    names = dict(re.findall(r'(\d+)="([^"]*)"', head[2])) if head[2] else {w: w for w in head[1].split()}
    labels = {name: np.zeros(len(states), bool) for name in names.values()}
    lines = enumerate(text[head.end() :].replace(":", " ").split("\n"), head[0].count("\n") + 1)
    rows = [(number, words) for number, line in lines if (words := line.split())]
    for (line, (state, *words)), index in zip(
        rows, find_names(states, [row[0] for _, row in rows]), strict=True
    ):
        if index < 0 or not set(words) <= names.keys():
            what = f"state {shown(state)}" if index < 0 else f"label {choices(set(words) - names.keys())}"
            raise InputError(f"line {line}: the model has no {what}; give the labels that belong to it")
        for word in words:
            labels[names[word]][index] = True
    return labels
