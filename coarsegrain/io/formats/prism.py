"""The explicit files of the model checkers PRISM and Storm: transitions, and the labels of states."""

import re

import numpy as np

from coarsegrain._util.errors import InputError
from coarsegrain.io.checks import MOST_NODES, choices, declared_sizes, require_count, require_nodes, shown
from coarsegrain.io.names import find_names
from coarsegrain.io.reading import Reading, from_edges
from coarsegrain.io.source import Source
from coarsegrain.io.tables.cells import matching
from coarsegrain.io.tables.fields import split
from coarsegrain.io.tables.numbers import numbers, positions


def read(source: Source) -> Reading:
    """Lines of `from to value [action]`. Storm puts the model's type above them, and PRISM two sizes."""
    words, at = source.text.first_line("#", "the header")
    header = f"{source.text.data[: at.start].decode()} {words[0]}".lower()
    declared = re.search(r"\b([cd]tmc|(?:po)?mdp|ma|smg)\b", header)
    model = declared[1] if declared else None
    body = split(at.next().without_comments("#"), 4)
    has_choices = body.counts.max(initial=0) > 3 and matching(body.columns[3], r"^[\d.]").any()
    if model not in (None, "dtmc", "ctmc") or has_choices:
        raise InputError("it has choices, so it is not a Markov chain; export the chain of one strategy")

    size = 0
    if words[0].lower() != model:
        size, count = declared_sizes(words, at.line, "'dtmc', 'ctmc' or two sizes", (2,))
        require_count(len(body), count, "transitions", at.line)
        require_nodes(size, f"line {at.line}: ")
    body.require_widths(3, 4, "a transition has 3, and perhaps an action")
    sources, targets = (positions(cells, body.place, size or MOST_NODES, 0) for cells in body.columns[:2])
    if not size:
        size = int(max(sources.max(initial=-1), targets.max(initial=-1))) + 1
        require_nodes(size)

    values = numbers(body.columns[2], body.place)
    if model is None:
        model = "dtmc" if np.allclose(np.bincount(sources, values)[sources], 1, 1e-3) else "ctmc"
    kind = "transitions" if model == "dtmc" else "rates"
    return from_edges(sources, targets, values, np.arange(size), kind=kind, directed=True, place=body.place)


def read_labels(source: Source, states: np.ndarray) -> dict[str, np.ndarray]:
    """For each label, whether each of the `states` has it."""
    text = source.read_text()
    # Storm spells its labels out on every line, and PRISM numbers them.
    if head := re.match(r"\s*#DECLARATION([^#]*)#END", text):
        names = {word: word for word in head[1].split()}
    elif head := re.match(r'(?:\s*#.*)*((?:\s*\d+="[^"]*")+)', text):
        names = dict(re.findall(r'(\d+)="([^"]*)"', head[1]))
    else:
        raise InputError(
            """expected '#DECLARATION' or '0="init"' first; give a .lab file of PRISM or Storm"""
        )

    lines = enumerate(text[head.end() :].replace(":", " ").split("\n"), head[0].count("\n") + 1)
    rows = [(number, line.split()) for number, line in lines if line.split()]
    indices = find_names(states, [words[0] for _, words in rows])
    labels = {name: np.zeros(len(states), bool) for name in names.values()}
    for (number, (state, *words)), index in zip(rows, indices, strict=True):
        unknown = set(words) - names.keys()
        if index < 0 or unknown:
            what = f"state {shown(state)}" if index < 0 else f"label {choices(unknown)}"
            raise InputError(f"line {number}: the model has no {what}; give the labels that belong to it")
        for word in words:
            labels[names[word]][index] = True
    return labels
