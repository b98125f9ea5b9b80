"""Random dialects give back one graph, and damaged files end in a graph or a refusal."""

import contextlib
import csv
import gzip
import io
import os
import random
import re

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coarsegrain._util.errors import InputError
from coarsegrain.io.source import Text
from coarsegrain.io.tables.cells import TEXT
from coarsegrain.io.tables.fields import split, unquoted

ROUNDS = int(os.environ.get("COARSEGRAIN_FUZZ", 120))
NAMES = [
    [0, 1, 2, 3, 4, 5, 6, 7],
    [35, 1033, 7, 1155073, 90, 12, 400, 2**40],
    ["007", "07", "7", "0012", "12", "100", "0100", "3"],
    ["NA", "NAN", "C#", "null", "Zürich", "O'Hare", "=A1", "x-1"],
    ["New York", "Doe, J.", 'the "Rock"', "a;b", "São Paulo", "R&D", "5 €", "a|b"],
]
HEADERS = [None, ("source", "target", "weight"), ("FROM", "TO", "Value"), ("Node1", "Node2", "W")]


@st.composite
def graphs(draw):
    """Arcs on a ring with chords. One mutual pair makes the list directed."""
    names = draw(st.permutations(draw(st.sampled_from(NAMES))))
    chords = draw(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7)), max_size=6))
    pairs = [(index, (index + 1) % 8) for index in range(8)] + [(1, 0)] + [(min(c), max(c)) for c in chords]
    weights = st.sampled_from([2, 17, 0.5, 3.25, 1e-9, 12000]) if draw(st.booleans()) else st.just(1)
    return names, {(names[i], names[j]): draw(weights) for i, j in pairs}


@st.composite
def files(draw):
    names, arcs = draw(graphs())
    separator, newline = draw(st.sampled_from(",;\t |")), draw(st.sampled_from(["\n", "\r\n", "\r"]))
    mark = draw(st.sampled_from(".,")) if separator in ";\t" else "."
    width = 2 if set(arcs.values()) == {1} else 3

    def number(value):
        return str(value).replace(".", mark)

    if draw(st.integers(0, 3)):
        header = draw(st.sampled_from(HEADERS))
        rows = [header[:width]] * bool(header) if header else []
        rows += [
            (*pair, number(weight))[:width] for pair, weight in draw(st.permutations(list(arcs.items())))
        ]
    else:
        heads = draw(st.permutations(names))
        rows = [("id", *heads)] + [(a, *(number(arcs.get((a, b), 0)) for b in heads)) for a in names]
    always, padding = draw(st.booleans()), draw(st.sampled_from(["", "", " ", "   "]))

    def cell(value):
        is_quoted = always or any(each in str(value) for each in (separator, '"'))
        return '"' + str(value).replace('"', '""') + '"' if is_quoted else str(value)

    lines = [(separator + padding).join(map(cell, row)) for row in rows]
    for extra in draw(st.lists(st.sampled_from(["", "# a remark, in passing", "% 1 2 3", "  "]), max_size=3)):
        lines.insert(draw(st.integers(0, len(lines))), extra)
    title = draw(st.sampled_from([[], [], ["Network"], ["Ties among the members of the club", ""]]))
    text = newline.join(title + lines) + draw(st.sampled_from(["", newline]))
    content = text.encode(draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"])))
    return arcs, gzip.compress(content) if draw(st.integers(0, 5)) == 0 else content


@settings(max_examples=2 * ROUNDS)
@given(files())
def test_any_dialect_gives_the_same_graph(read, written):
    arcs, content = written
    assert read.arcs(content) == arcs


@given(
    st.lists(st.lists(st.sampled_from(["7", "-3", "007", "x", "é", "2.5"]), max_size=4), max_size=8),
    st.randoms(),
)
def test_words_match_str_split(rows, rng):
    lines = [
        "".join(rng.choice([" ", "\t", "  "]) + word for word in row) + rng.choice(["", " "]) for row in rows
    ]
    text = Text("".join(line + "\n" for line in lines).encode())
    assert split(text, None).columns[0].cast(TEXT).to_pylist() == sum(rows, [])
    words = split(text, 3)
    found = list(zip(*(cells.cast(TEXT).to_pylist() for cells in words.columns), strict=True))
    assert found == [tuple(row + [""] * 3)[:3] for row in rows if row]
    assert words.counts.tolist() == list(map(len, rows))


@given(st.lists(st.tuples(*[st.text('a1 ,"\n', max_size=4)] * 2), max_size=6))
def test_fields_match_what_the_csv_module_wrote(rows):
    lines = io.StringIO()
    csv.writer(lines, lineterminator="\n").writerows(rows)
    text, separator = unquoted(Text(lines.getvalue().encode()), ",")
    found = zip(*(cells.cast(TEXT).to_pylist() for cells in split(text, 2, separator).columns), strict=True)
    expected = [[cell.strip(" ") for cell in row] for row in rows if "".join(row).strip(" ")]
    assert [[cell.strip(" ") for cell in row] for row in found] == expected


def generated(generate):
    network = nx.DiGraph()
    network.add_node("a", side=1)
    network.add_weighted_edges_from([("a", "b", 1.5), ("b", "c", 2.0), ("c", "a", 3.0)])
    return re.sub(r'lastmodifieddate="[^"]*"', "", "\n".join(generate(network)))


SAMPLES = {
    "edges.csv": 'Title\nsource,target,weight\na,b,1.5\n# note\n"b,c",a,2\nb,d,3\nd,a,4\n',
    "edges.txt": "% asym\n1 2 0.5\n2 3 1\n3 1 2 # x\n3 4 7\n",
    "named.txt": "a \"b c\" {'weight': 2}\n#d a {}\na #d {}\n",
    "matrix.csv": ";a;b;c\na;0;1,5;0\nb;1,5;0;2\nc;0;2;0\n",
    "chain.dat": ".5 .5 0 0\n.25 .5 .25 0\n0 0 .5 .5\n1 0 0 0\n",
    "frames.txt": "state\n1\n2\n2\n3\n1\n",
    "sparse.mtx": "%%MatrixMarket matrix coordinate real symmetric\n% c\n3 3 3\n2 1 1.5\n3 2 -2\n3 3 1\n",
    "dense.mtx": "%%MatrixMarket matrix array complex hermitian\n2 2\n1 0\n2 1\n3 0\n",
    "a.graph": "% c\n3 2 11 1\n4 2 5\n1 1 5 3 6\n2 2 6\n",
    "a.gr": "c x\np sp 3 3\na 1 2 5\na 2 3 1\na 3 1 2\n",
    "a.tra": "# Transitions (CTMC)\n3 3\n0 1 2 go\n1 2 1\n2 0 .5\n",
    "b.tra": "dtmc\n0 1 1\n1 0 .5\n1 1 .5\n",
    "a.net": '*Vertices 2\n1 "a b" 0.1\n2 "c"\n*Arcs\n1 2 3\n*Edgeslist\n1 2 2\n*Matrix\n0 1\n1 0\n',
    "b.net": '*Network n\n*Vertices 3 1\n*Matrix :1 "r"\n1 2\n*Edges\n1: 1 2 3 [1-4]\n',
    "ids.csv": "".join(f"{k % 5},{(k * k + 1) % 7},{1 + k % 3}\n" for k in range(12)),
    "a.json": '{"directed": true, "nodes": [{"id": 1, "name": "a"}, {"id": 2}], "links": [{"source": 1, '
    '"target": 2, "weight": 3}, [2, 1, 4]]}',
    "b.json": '{"a": {"b": 1.5}, "b": [["a", 2], "c"], "c": []}',
    "c.json": '{"labels": ["a", "b"], "matrix": [[0, 1], [2, 0]]}',
    "d.json": '[{"source": "a", "target": "b", "w": 2}, {"source": "b", "target": "c", "w": 1}]',
    "e.json": "[[1, 2, 0.5], [2, 3, 1], [3, 4, 2], [4, 1, 2]]",
    "a.adjlist": "# a\n1 2 3\n2: 3, 4\n4\n",
    "a.sif": "a pp b c\nb pd c\nd\n",
    "listed.txt": "3 3\n1 ann\n2 bob\n3 cy\n1 2\n2 3\n1 3\n",
    "counted.txt": "4\n4\n1 2 5\n2 3 1.5\n3 4 7\n1 3 2\n",
    "labelled.csv": ",state,To_a,To_b,To_c,note\n0,From_a,0,1,2,x\n1,From_b,1,0,3,y\n2,From_c,4,3,0,z\n",
    "a.gml": generated(nx.generate_gml),
    "a.graphml": generated(nx.generate_graphml),
    "a.gexf": generated(nx.generate_gexf),
}
PIECES = [
    *'\n\n\n\r\t ,;|""\'#%*-+.019e[]<>{}\\\x0b\x1c\x85\xa0\ufeff²٣é',
    *[
        "",
        "",
        "nan",
        "inf",
        "1e999",
        "1e308",
        "-1",
        "0x1",
        "2147483648",
        "9" * 19,
        "9" * 5000,
        "source",
        "<default/>",
    ],
]


def damaged(text, rng):
    pieces = re.findall(r"\w+|\W", text)
    for _ in range(rng.choice([1, 1, 2, 3, 6])):
        start = rng.randrange(len(pieces) + 1)
        stop = start + rng.choice([0, 0, 1, 1, 1, 2, 5, 1000])
        elsewhere = rng.randrange(len(pieces) + 1)
        pieces[start:stop] = rng.choice(
            [[rng.choice(PIECES)]] * 3 + [pieces[elsewhere : elsewhere + rng.randrange(12)]]
        )
    return "".join(pieces)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SAMPLES)
def test_damaged_files_end_in_a_graph_or_a_refusal(read, name):
    assert read(SAMPLES[name], name).matrix.nnz
    rng = random.Random(name)
    for _ in range(ROUNDS):
        with contextlib.suppress(InputError):
            read(damaged(SAMPLES[name], rng), name)
