"""Nothing is dropped unseen, declarations win, and a table that allows two readings is refused."""

import io
import re
import struct
import zipfile

import networkx as nx
import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import coarsegrain as cg
from coarsegrain._util.errors import InputError

rng = np.random.default_rng(0)
PAIRS = [(a, b) for a in range(1, 13) for b in range(a + 1, 13) if rng.random() < 0.4]
RATINGS = [(u, i, 1 + u * i % 5) for u in range(1, 21) for i in range(1, 31) if (u + i) % 4 == 0]
STATES = np.array([0, 1, 2, 3, 1, 2, 4, 3, 1, 4, 2, 3, 4, 1, 1, 2, 3, 3, 4, 5])
SHUFFLED = rng.permutation([(a, b) for a in range(14) for b in range(a + 1, 14) if rng.random() < 0.5])
LIKES = np.argwhere(rng.random((40, 40)) < 0.2) + 1


def rows(line, head="", pairs=PAIRS):
    """`line` is a template of the row number k and the ends a and b, or a function of them."""
    write = line if callable(line) else lambda k, a, b: line.format(k=k, a=a, b=b)
    return head + "".join(write(k, *pair[:2]) + "\n" for k, pair in enumerate(pairs))


def saved(write, *arguments, **options):
    write(file := io.BytesIO(), *arguments, **options)
    return file.getvalue()


@pytest.mark.parametrize("name", ["#tag", "%C3%85sa", "#été", "##1"])
@pytest.mark.parametrize("separator", [",", " ", "\t", ";"])
@pytest.mark.parametrize("header", [False, True])
@pytest.mark.parametrize("weight", [[], ["2.5"]])
def test_a_row_with_the_shape_of_the_data_is_data(read, name, separator, header, weight):
    def line(k, a, b):
        return separator.join([name if a == 1 else f"v{a}", f"v{b}", *weight]) + "\n# aside" * (k == 9)

    head = (
        "# made by hand\n"
        + (separator.join(["source", "target", "weight"][: 2 + len(weight)]) + "\n") * header
    )
    source = read(rows(line, head)).source
    assert source["edges"] == len(PAIRS)
    assert source["lines"] == {"data": len(PAIRS), "header": header, "titles": 0, "comments": 2}


def test_what_stays_a_comment(read):
    assert read("1 2\n#2 3\n2 4\n").source["lines"]["comments"] == 1
    assert read("a,b,1\n#b,c\n# b,c,2\n% fat,c,2\nc,d,1\n").nodes.tolist() == ["a", "b", "% fat", "c", "d"]
    assert read("a,b,1\n#b,c,2\nc,d,1\n", comments="#").source["edges"] == 2
    assert read("a,b,1,x\n%.,c,2,\n#,b,1,y\nc,d,1,\nd,a,1,z\n").source["edges"] == 5
    assert read("%a\nb\n%a\nb\n").size == 2 and read("1,2\n2,#3\n#3,1\n1,4\n4,2\n").source["edges"] == 5
    assert read("a,b\n#aside,\nb,c\nc,a\n").source["lines"]["comments"] == 1
    lines = read("Ties\nfrom,to\n----,----\na,b\nfrom,to\nb,c\n").source["lines"]
    assert lines == {"data": 2, "header": 3, "titles": 1, "comments": 0}


def test_rows_above_a_late_header_are_not_titles(read):
    assert "line 3" in read.refusal("a,b,1\nb,c,2\nsource,target,weight\nc,d,3\nd,a,1\na,c,2\n")


@pytest.mark.parametrize(
    ("text", "option"),
    [
        (rows(lambda k, a, b: f"{1385982020 + 20 * k} {1000 + a} {1000 + b}"), "columns"),
        (rows(lambda k, a, b: f"{20 * k} {a} {b}"), "columns"),
        (rows(lambda k, a, b: f"{k // 7} {a} {b}"), "columns"),
        (rows(lambda k, a, b: f"{k / 10} {a} {b}"), "columns"),
        (rows(lambda k, a, b: f"{1990 + k % 5} {a} {b}"), "columns"),
        (rows("{k},{a},{b}"), "columns"),
        (rows("{k},{a},{b},1.5"), "columns"),
        (rows("e{k},{a},{b}"), "columns"),
        (rows("e{k},v{a},v{b}"), "columns"),
        (rows("2020-01-{a:02},v{a},v{b}"), "columns"),
        (rows("2020-01-01 10:{k:02}:00 {a} {b}"), "columns"),
        (rows("2020-01-01,2020-02-{a:02},v{a},v{b}", "start,end,giver,taker\n"), "columns"),
        (rows(lambda k, a, b: f"{a} {b} {k // 3 * 20}", pairs=PAIRS * 2), "columns"),
        (rows(lambda k, a, b: f"{a} {b} {1990 + k % 7}"), "columns"),
        (rows("{a} {b} 202001{a:02}"), "columns"),
        (rows("{a},{b},0.{a},{k}.5", "source,target,kg,minutes\n"), "columns"),
        (rows(lambda k, a, b: f"{k} {a % 3}", pairs=PAIRS[::2] + PAIRS), "columns"),
        ("".join("{} {} {}\n".format(*rng.permutation(12)[:3]) for _ in range(40)), "columns"),
        (rows(lambda k, a, b: f"v{a} v{b} v{1 + (a + b) % 12}"), "columns"),
        (rows("{a},{b},3", "userId,itemId,rating\n", RATINGS), "bipartite"),
        (rows("{a},{b}", "author,paper\n"), "bipartite"),
        (rows("{a},{b}", "student,lesson\n", RATINGS), "bipartite"),
        (rows("{a}\t{b}\t3\t881250949", "", RATINGS), "bipartite"),
        (rows("v{a} v{b}", "Alice Bob\n"), "header"),
        (rows("v{a} v{b}\nw{k} x{k}", "giver taker\n"), "header"),
        (rows("v{a} v{b}", "#my graph\n#by me\n"), "comments"),
        (rows("1{a},1{b}", "0,1\n"), "header"),
        (rows("{a},{b}", "0,1\n"), "header"),
        (rows("{a},{b},0.5", "0,1,2\n"), "header"),
        ("0,1,2\n0,1,1\n1,0,1\n1,1,0\n", "header"),
        ("6 5\n0 1\n0 2\n2 3\n2 4\n4 5\n", "header"),
        (rows("{a} {b}", f"{len(PAIRS)} 12\n"), "header"),
        ("a;b;1.250\nb;c;12.400\n", "decimal"),
        ("a,b,1.250\nb,c,98\n", "decimal"),
        ("a\tb\t1.253\nb\tc\t980\n", "decimal"),
        ("a;b;1,250\nb;c;980\n", "decimal"),
        (";a;b;c\na;0;1.250;980\nb;1.250;0;0\nc;980;0;0\n", "decimal"),
        ("1 2 3\n2 3 1\n3 1 2\n", "layout"),
        ("5 1 2\n1 7 3\n2 4 9\n", "layout"),
        ("0 1\n1 0\n", "layout"),
        ("2 1 1\n1 2 1\n0 1 3\n", "layout"),
        (rows("{a},{b}", "customer_id,shop_id\n"), "bipartite"),
        ("1 2 5 7\n2 3 1 8\n3 4 2 9\n4 1 6 9\n", "layout"),
        ("# a\nb 1.5\nc 2\n# b\nc 3\n", "comments"),
        ("# 1\r\n2\r\n3\r\n# 2\r\n3\r\n", "comments"),
        ("a ann\nb bob\nc cy\n#\na b\nb c\n", "comments"),
        (rows(lambda k, a, b: f"{a} {b} {1 + k * k % 5}", pairs=LIKES), "bipartite"),
        (rows("{a},{b}", pairs=LIKES[LIKES[:, 0] < 35]), "bipartite"),
        (rows(lambda k, a, b: f"{a} {b * b}", pairs=LIKES), "bipartite"),
        (rows("{a} {b} 3", "# user item rating\n"), "bipartite"),
        (rows("{a},{b}", "0,1\n", SHUFFLED), "header"),
        (
            rows("{a},{b}", "0,1\n", [(a, b) for a in range(9) for b in range(9) if (a + b) % 3 == 2]),
            "header",
        ),
        (rows("{a},{b},1.5", "0,1,2\n", [(0, b) for b in range(2, 12)]), "header"),
        (rows(lambda k, a, b: f"{a},{b},r{k % 2}", "source,target,relation\n"), "key"),
        ("4 6\n1 2\n2 3 4\n1 4 5\n3 5 6\n", "format"),
    ],
)
def test_two_readings_are_refused_with_the_option_that_decides(read, text, option):
    assert f"load.{option}" in read.refusal(text)


def test_the_option_decides(read):
    assert read(rows("v{a} v{b}", "Alice Bob\n"), header=False).source["edges"] == len(PAIRS) + 1
    assert read(rows("{a},{b}", "0,1\n"), header=True).size == 12
    assert read(rows("{a},{b}", "author,paper\n"), bipartite=False).size == 12
    assert read.arcs("a;b;1.250\nb;c;980\n", decimal=",")["a", "b"] == 1250
    assert read.arcs("a;b;1.250.000\nb;c;980\n")["a", "b"] == 1250000
    assert read("# a\nb 1\n# b\nc 3\n", "web.lgl", comments="#").size == 4


@pytest.mark.parametrize(
    ("text", "weight"),
    [
        (rows(lambda k, a, b: f"{a} {b} {1600000000.25 + 999 * k}"), 1),
        (rows("{a} {b} 16000000{k:02}000"), 1),
        (rows("{a} {b} 16000000{k:02} 2.5"), 2.5),
        (rows("{a} {b} 2.5 16000000{k:02}"), 2.5),
        (rows("{a} {b} 2.5 {k}", "% sym posweighted\n"), 2.5),
        (rows("{a},{b},{k}", "source,target,frame\n"), 1),
        (rows("{a},{b},{k}", "source,target,id\n"), 1),
        (rows("{a},{b},2.5", "source,target,bid\n"), 2.5),
        (rows("{k},{a},{b},{k},2.5", "row,from,to,message_id,kg\n"), 2.5),
        (rows("{k},7,{a},{b}", "id,t,giver,taker\n"), 1),
        (rows("{a},{b}", "user_id,friend_id\n"), 1),
        (rows("{a},{b}", "employee,manager\n"), 1),
        (rows("{a},{b},250%", "source,target,weight\n"), 2.5),
        (rows("{a} {b} 1+2j"), 1 + 2j),
        (rows("{a} {b} 1.125"), 1.125),
        (rows("{a} {b} {k}", "# giver taker day\n"), 1),
        (rows("{a} {b} 2.5", "# updated last week\n"), 2.5),
        (rows("{k},{a},{b},2.5", ",0,1,2\n"), 2.5),
        (rows("{k},{a},{b}", ",0,1\n"), 1),
        (rows("{k},{a},{b}", "tick,who,whom\n"), 1),
        (rows("{a},{b},{k}", "source,target,seq\n"), 1),
        (rows("{a},{b},{b}", "source,target,time_ms\n"), 1),
        (rows("{a},{b},{b}", "source,target,frame_no\n"), 1),
        (rows("{a},{b},{b}", "station1,station2,line\n"), 1),
        (rows("{a},{b},{b}", "source,target,class\n"), 1),
        (rows("{a},{b},2.5", "source,target,hours\n"), 2.5),
        (rows("{a},{b},2.5", "source,target,amount_paid\n"), 2.5),
        (rows("{a} {b} 2.5 7.5"), 2.5),
        (rows("{a} {b} 2.5 7.5 0 x"), 2.5),
        (rows("{a},{b},2.5,met at {a}-{b}", "Source,Target,Weight,Relationship\n"), 2.5),
        (rows("{a}0{b},{a},{b},2.5", "name,bus0,bus1,frequency\n"), 2.5),
        (rows("{k},{a},{b},7,2.5", "Edge_ID,From_Station,To_Station,Line,Trains\n"), 2.5),
        (rows("survey,{a},{b},2.5", "source,from,to,trips\n"), 2.5),
        (rows("0.5,1.5,{a},{b}", "start_lat,end_lat,start_stop,end_stop\n"), 1),
        (rows("{a},{b},2.5", "node1_id,node2_id,trips\n"), 2.5),
    ],
)
def test_one_plausible_reading_is_taken(read, text, weight):
    assert read.arcs(text) == read.both_ways(dict.fromkeys(PAIRS, weight))


@pytest.mark.parametrize(
    "network",
    [nx.karate_club_graph(), nx.balanced_tree(3, 2), nx.star_graph(9), nx.path_graph(20), nx.cycle_graph(9)],
)
@pytest.mark.parametrize("most", [1, 5, 10, 100])
def test_ordinary_lists_are_not_refused(read, network, most):
    weights = np.random.default_rng(most).integers(1, most + 1, len(network.edges))
    edges = dict(zip(network.edges, weights.tolist(), strict=True))
    assert read.arcs(rows(lambda k, a, b: f"{a} {b} {weights[k]}", pairs=edges)) == read.both_ways(edges)
    assert read.arcs([(a, b, {"weight": w}) for (a, b), w in edges.items()]) == read.both_ways(edges)


def test_tuples_are_held_to_the_same_rules(read):
    assert "load.bipartite" in read.refusal(RATINGS) and "load.bipartite" in read.refusal(
        list(map(tuple, LIKES))
    )
    assert "load.columns" in read.refusal([(a, b, 2000 + a * b % 9) for a, b in PAIRS])
    assert set(read.arcs([(a, b, 2.5, 1_600_000_000 + a) for a, b in PAIRS]).values()) == {2.5}
    assert "empty" in read.refusal([(1, 2), (2, 3, 5.0), (3, 1, 2.0)])
    network = nx.MultiGraph(PAIRS + PAIRS[:3])
    assert read.arcs(list(network.edges)) == read.arcs(network)


def test_one_kind_is_not_taken_for_two(read):
    assert read(rows("{a} {b}", pairs=[*PAIRS, PAIRS[0][::-1]])).size == 12
    arcs = LIKES[LIKES[:, 0] != LIKES[:, 1]]
    assert (
        read(rows("{a} {b}", pairs=arcs)).size == read(rows("{a} {b}", pairs=LIKES), directed=True).size == 40
    )
    for number, part in enumerate(np.array_split(arcs, 3)):
        read.file(rows("{a} {b}", pairs=part), f"sorted-{number}.txt")
    assert read(read.folder / "sorted-*.txt").size == 40


def test_a_key_chooses_among_the_layers_of_a_table(read):
    text = "source,target,layer\na,b,1\nb,c,2\nc,d,1\n"
    assert read.arcs(text, key="2") == {("b", "c"): 1, ("c", "b"): 1}
    assert read(text, key="all").size == 4 and "load.key" in read.refusal(text, columns=[1, 2])
    book = saved(pd.read_csv(io.StringIO(text)).to_excel)
    assert "'Sheet1:2'" in read.refusal(book, "a.xlsx") and read(book, "a.xlsx", key="Sheet1:2").size == 2
    assert "load.key" in read.refusal(text, key="3")


@st.composite
def tables(draw):
    """A connected graph with more edges than nodes, and a table of it with further columns in any order."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    size, first = int(rng.integers(8, 40)), int(rng.choice([0, 1, 500]))
    pairs = {(k, (k + 1) % size) for k in range(size)} | {(1, 0)}
    while len(pairs) < 2 * size + 4:
        pairs.add(tuple(rng.choice(size, 2, replace=False).tolist()))
    pairs = sorted(pairs) if rng.random() < 0.5 else rng.permutation(sorted(pairs))
    ends, count = np.array(pairs) + first, np.arange(len(pairs))
    ends = np.char.add("n", ends.astype(str)) if rng.random() < 0.4 else ends
    weights = [np.ones(len(count)), rng.integers(1, 6, len(count)), rng.random(len(count)).round(4) + 1]
    weights = weights[style := rng.integers(3)]
    extras = {
        "id": count + rng.integers(2),
        "time": 1_600_000_000 + rng.integers(0, 10**6, len(count)),
        "year": rng.integers(1995, 2020, len(count)),
        "date": [f"2021-03-{day:02}" for day in rng.integers(1, 29, len(count))],
        "label": rng.choice(["red", "green"], len(count)),
    }
    columns = [("source", ends[:, 0]), ("target", ends[:, 1])] + [("weight", weights)] * int(style > 0)
    for name in rng.choice(list(extras), rng.integers(3), replace=False):
        # Without a header, ids that follow the ends are weights.
        places = [0] if name == "id" else [0, 2 + (columns[0][0] != "source"), len(columns)]
        columns.insert(rng.choice(places), (name, extras[name]))
    frame = pd.DataFrame(dict(columns))
    matrix = frame.assign(weight=weights).pivot(index="source", columns="target", values="weight").fillna(0)
    renamed = frame.rename(columns={"source": "giver", "target": "taker", "weight": "kg"})
    layouts = {
        "named": lambda: frame.to_csv(index=False),
        "other words": lambda: renamed.to_csv(index=False, sep="\t"),
        "bare": lambda: frame.to_csv(index=False, header=False, sep=rng.choice([",", " ", ";"])),
        "bare with index": lambda: frame.to_csv(header=False),
        "with index": frame.to_csv,
        "frame": lambda: renamed,
        "indexed": lambda: frame.set_index(["source", "target"]),
        "half indexed": lambda: saved(frame.set_index("source").to_parquet),
        "series": lambda: frame.assign(weight=weights).set_index(["source", "target"]).weight,
        "matrix": lambda: matrix,
        "matrix in text": matrix.to_csv,
        "matrix in parquet": lambda: saved(matrix.rename(columns=str).to_parquet),
    }
    arcs = dict(zip(map(tuple, ends.tolist()), weights.tolist(), strict=True))
    return arcs, layouts[layout := draw(st.sampled_from(["bare"] * 4 + list(layouts)))](), layout


@settings(max_examples=120)
@given(tables())
def test_any_layout_gives_the_same_graph_or_a_refusal(read, table):
    arcs, content, layout = table
    try:
        assert read.arcs(content) == pytest.approx(arcs)
    except InputError as refusal:
        assert "load." in str(refusal) and layout in ("bare", "bare with index", "other words", "frame")


def test_the_labels_of_pandas_mean_something(read):
    counts = read.arcs(STATES)
    before, after = pd.Series(STATES[:-1], name="from"), pd.Series(STATES[1:], name="to")
    table = pd.crosstab(STATES[:-1], STATES[1:])
    sizes = pd.concat([before, after], axis=1).value_counts()
    for data in (table, sizes, sizes.rename_axis([None, None]), sizes.unstack(), sizes.to_frame().unstack()):
        assert read.arcs(data, directed=True) == counts
    assert read.arcs(pd.crosstab(before, after, margins=True)) == counts
    assert read.arcs(saved(table.rename(columns=str).to_parquet)) == counts
    assert read.arcs(table.to_csv(), layout="matrix") == counts and "load.layout" in read.refusal(
        table.to_csv()
    )
    assert read(pd.crosstab(np.array(list("abc")), np.array(list("bcd")))).size == 4
    assert read(pd.crosstab(np.array(list("aabc")), np.array(list("abcd")))).size == 4
    assert read(pd.DataFrame(np.ones((4, 4)), [5, 6, 7, 8])).nodes.tolist() == [5, 6, 7, 8]
    assert read(pd.DataFrame(np.ones((4, 4)), [0, 1, 2, 3], [1, 2, 3, 4])).size == 5
    assert "load.bipartite" in read.refusal(pd.crosstab(before.rename("user"), before.rename("item")))
    assert read.arcs(sizes.reset_index().set_index("count"), directed=True) == counts
    index = pd.MultiIndex.from_product([["a", "b"], [1, 2]])
    assert read(pd.DataFrame(1 - np.eye(4), index, index)).nodes.tolist() == index.tolist()
    parents = pd.Series({"b": "a", "c": "a", "d": "b"})
    assert "load.layout" in read.refusal(parents) and read(parents, layout="edges").source["edges"] == 3
    named = pd.DataFrame(2 - 2 * np.eye(3), list("xyz"), list("xyz"))
    assert read(saved(named.to_parquet)).nodes.tolist() == list("xyz")


def test_imaginary_parts_and_masks_are_kept(read):
    values = np.exp(1j * np.arange(1, 4))
    ring = [(k, (k + 1) % 3, value) for k, value in enumerate(values)]
    network = nx.DiGraph()
    network.add_weighted_edges_from(ring)
    dense = np.roll(np.diag(values), 1, 1)
    for data in (network, ring, pd.DataFrame(ring, columns=["source", "target", "w"]), dense.astype(object)):
        assert np.allclose(read(data, directed=True).matrix.toarray(), dense)
    assert read(np.ma.masked_equal([[9, 2], [2, 9]], 9)).matrix.sum() == 4
    frames = np.ma.masked_equal([0, 1, 9, 1, 0], 9)
    assert read.arcs(frames) == read.arcs([frames]) == {(0, 1): 1, (1, 0): 1}


def test_a_formula_without_a_value_is_refused(read):
    book = openpyxl.Workbook()
    for row in (["a", "b", "=1+1"], ["b", "c", "=2+1"]):
        book.active.append(row)
    assert "the formula in C1 has no value" in read.refusal(saved(book.save), "a.xlsx")

    def with_values(value):
        with (
            zipfile.ZipFile(io.BytesIO(saved(book.save))) as old,
            zipfile.ZipFile(file := io.BytesIO(), "w") as new,
        ):
            for name in old.namelist():
                new.writestr(name, re.sub(rb"<v ?/>|<v></v>", b"<v>%d</v>" % value, old.read(name)))
        return file.getvalue()

    assert read(with_values(3), "a.xlsx").matrix.sum() == 12
    assert "has no value" in read.refusal(with_values(0), "a.xlsx")


@pytest.mark.parametrize("mark", ["# t={}", "% Layer {}", "#snapshot: {}", "# year 200{}"])
def test_times_under_comments_are_not_added_up_unasked(read, mark):
    text = "".join(rows("{a} {b}", mark.format(time) + "\n") for time in (1, 2))
    assert "load.comments" in read.refusal(text)
    assert read(text, comments="#%").matrix.sum() == 4 * len(PAIRS)
    assert read(rows("{a} {b}", mark.format(1) + "\n")).matrix.sum() == 2 * len(PAIRS)


@pytest.mark.parametrize("footer", ["(27 rows)\n\n", "\n27 rows selected.", "\n[27 rows x 2 columns]\n"])
@pytest.mark.parametrize(
    ("line", "head"), [("{a} {b}", ""), (" {a} | {b}", " source | target\n-----+-----\n")]
)
def test_a_printed_count_of_rows_is_no_edge(read, footer, line, head):
    assert read.arcs(rows(line, head) + footer) == read.arcs(rows("{a} {b}"))


GEXF = """<gexf><graph><attributes class="edge"><attribute id="weight" title="Weight"/></attributes>
<node id="a"/><node id="b"/><node id="c"/><edge source="a" target="b"><attvalues>
<attvalue for="weight" value="90" start="2001" end="2003"/><attvalue for="weight" value="2" timestamp="2004"/>
</attvalues></edge><edge source="b" target="c"><spells><spell start="2002"/></spells></edge></graph></gexf>"""
GRAPH = '<graph id="{}"><node id="a"/><node id="b"/><edge source="a" target="b" weight="{}"/></graph>'


@pytest.mark.parametrize(
    ("text", "totals"),
    [
        ('*Vertices 3\n*Arcs :1 "likes"\n1 2 1\n*Arcs :2 "fears"\n1 3 5\n', {"likes": 1, "2": 5, "all": 6}),
        ('*Vertices 3\n*Arcs :2 "fears"\n*Arcs\n1: 1 2 1\n2: 1 3 5\n', {"1": 1, "fears": 5, "all": 6}),
        ("*Vertices 3\n*Arcs\n1 2 1 [1-9]\n1 3 5 [3,8-*]\n", {"2": 1, "3": 6, "10": 5}),
        ("*Network a\n*Vertices 2\n*Arcs\n1 2 1\n*Network b\n*Vertices 2\n*Arcs\n1 2 5\n", {"a": 1, "2": 5}),
        (
            '<gexf><graph><node id="a"/><node id="b"/><edge source="a" target="b" kind="likes"/>'
            '<edge source="a" target="b" kind="fears" weight="5"/></graph></gexf>',
            {"likes": 2, "fears": 10, "all": 12},
        ),
        (GEXF, {"2001": 180, "2002": 182, "2004": 6, "all": 186}),
        (f"<graphml>{GRAPH.format('g', 1)}{GRAPH.format('h', 5)}</graphml>", {"g": 2, "h": 10}),
        ("graph [ node [ id 1 ] edge [ source 1 target 1 ] ] graph [ node [ id 1 ] ]", {"1": 1, "2": 0}),
    ],
)
def test_several_relations_networks_or_times_need_a_key(read, text, totals):
    assert "load.key" in read.refusal(text) and "load.key" in read.refusal(text, key="0")
    assert {key: read(text, key=key).matrix.sum() for key in totals} == totals


@pytest.mark.parametrize(
    ("text", "arcs"),
    [
        ("% sym positive\n1 2 1\n2 1 2\n", {(1, 2): 3, (2, 1): 3}),
        ("% sym unweighted\n1 2\n2 1\n2 3\n", {(1, 2): 1, (2, 1): 1, (2, 3): 1, (3, 2): 1}),
        ("# Undirected graph\n1 2\n2 1\n2 3\n", {(1, 2): 1, (2, 1): 1, (2, 3): 1, (3, 2): 1}),
        (
            "Source,Target,Type\n1,2,Undirected\n2,1,Undirected\n2,3,Undirected\n",
            {(1, 2): 1, (2, 1): 1, (2, 3): 1, (3, 2): 1},
        ),
        ("Source,Target,Type\n1,2,Undirected\n2,3,Directed\n", {(1, 2): 1, (2, 1): 1, (2, 3): 1}),
        ("citing,cited\n2,1\n3,1\n", {(2, 1): 1, (3, 1): 1}),
        ("cited_paper_id,citing_paper_id\n1,2\n1,3\n", {(2, 1): 1, (3, 1): 1}),
        ("citing_doi,cited_doi\nb,a\nc,a\n", {("b", "a"): 1, ("c", "a"): 1}),
        ("from,to,direction\n2,1,directed\n3,1,directed\n", {(2, 1): 1, (3, 1): 1}),
        ("follower,followee\n2,1\n3,1\n", {(2, 1): 1, (3, 1): 1}),
        ("*Vertices 2\n*Edges\n1 2 2\n2 1 4\n", {(1, 2): 6, (2, 1): 6}),
        (
            "graph [ node [ id 1 ] node [ id 2 ] edge [ source 1 target 2 ] edge [ source 2 target 1 ] ]",
            {(1, 2): 2, (2, 1): 2},
        ),
        (
            '<graphml><graph edgedefault="directed"><node id="1"><graph edgedefault="undirected">'
            '<node id="2"/><node id="3"/><edge source="2" target="3"/></graph></node>'
            '<edge source="1" target="2"/></graph></graphml>',
            {(1, 2): 1, (2, 3): 1, (3, 2): 1},
        ),
        (
            "*Partition p\n*Vertices 2\n1\n2\n*Network n\n*Vertices 2\n*Arcs\n1 2 5\n"
            "*Vector v\n*Vertices 2\n1\n2\n",
            {(1, 2): 5},
        ),
        ("*Vertices 3 1\n*Matrix\n2 0\n", {(1, 2): 2, (2, 1): 2}),
        ("*Vertices 2\n*Arcs\n1: 1 2 5\n", {(1, 2): 5}),
        ("*Vertices 2\n*Arcs\n1 : 1 2 5\n", {(1, 2): 5}),
        ("dtmc\n0 0 1/4\n0 1 3/4\n1 0 1\n", {(0, 0): 0.25, (0, 1): 0.75, (1, 0): 1}),
        ("%%MatrixMarket matrix coordinate pattern general\n2 2 1\n1 2 2.5\n", {(1, 2): 2.5}),
    ],
)
def test_what_a_file_declares(read, text, arcs):
    assert read.arcs(text) == arcs


@pytest.mark.filterwarnings("error")
def test_a_matlab_file_with_an_object_and_labels(read):
    def element(kind, body):
        return struct.pack("<II", kind, len(body)) + body + bytes(-len(body) % 8)

    matrix = np.array([[0, 2.0], [2, 0]])
    inner = saved(scipy.io.savemat, {"x": np.ones((1, 1), np.uint32)})[128:]
    words = b"".join(element(1, word) for word in (b"notes", b"MCOS", b"string"))
    opaque = element(14, element(6, struct.pack("<II", 17, 0)) + words + inner)
    graph = read(saved(scipy.io.savemat, {"A": matrix, "labels": np.array(["Ely", ""], object)}) + 2 * opaque)
    assert graph.matrix.sum() == 4 and graph.attributes["label"].tolist() == ["Ely", None]


def test_two_kinds_get_separate_nodes(read):
    frame = pd.DataFrame(RATINGS, columns=["user", "item", "rating"])
    table = frame.pivot(index="user", columns="item", values="rating")
    matrix = table.fillna(0).to_numpy()
    whole = sp.block_array([[None, sp.csr_array(matrix)], [sp.csr_array(matrix.T), None]]).toarray()
    for number, part in enumerate([frame[:70], frame[70:]]):
        part.to_csv(read.folder / f"ratings-{number}.csv", index=False)
    for data in (
        frame,
        frame.to_csv(index=False),
        read.folder / "ratings-*.csv",
        RATINGS,
        table,
        table.to_csv(),
        table.fillna(0).to_csv(index=False, header=False),
        matrix,
        sp.csr_array(matrix),
        saved(scipy.io.mmwrite, sp.coo_array(matrix)),
        saved(scipy.io.savemat, {"R": matrix}),
    ):
        graph = read(data, bipartite=True)
        assert np.array_equal(graph.matrix.toarray(), whole) and not graph.directed
        assert graph.sides.tolist() == [0] * 20 + [1] * 30
    assert read(frame, bipartite=True).nodes[[0, 20]].tolist() == ["user 1", "item 1"]
    assert read("ann,tea\nbob,tea\n", bipartite=True).nodes.tolist() == ["ann", "tea", "bob"]
    assert read(nx.complete_bipartite_graph(2, 3), bipartite=True).sides.tolist() == [0, 0, 1, 1, 1]
    assert "attribute" in read.refusal(nx.path_graph(4), bipartite=True)
    assert "load.bipartite" in read.refusal(matrix) and "load.bipartite" in read.refusal(table)


@pytest.mark.parametrize(
    "choice",
    [
        {},
        {"structure": "adjacency"},
        {"structure": "stochastic"},
        {"partition": "energy"},
        {"partition": "kmeans"},
        {"geometry": "rows"},
    ],
    ids=str,
)
def test_two_kinds_never_share_a_group(choice):
    result = cg.coarsen(
        RATINGS + [(1, 1, 1), (1, 2, 1), (2, 3, 1)], size=6, load={"bipartite": True}, **choice
    )
    assert result.size == 6 and set(result.labels[:20]).isdisjoint(result.labels[20:])
