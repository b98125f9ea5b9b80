"""Edge lists, matrices and trajectories in text."""

import numpy as np
import pytest

WEIGHTED = {("a", "b"): 1.5, ("b", "c"): 2, ("c", "d"): 3000}
PLAIN = dict.fromkeys(WEIGHTED, 1)


@pytest.mark.parametrize(
    "text",
    [
        "a,b,1.5\nb,c,2\nc,d,3000",
        "a;b;1,5\rb;c;2\rc;d;3.000\r",
        "a b 1,5\nb c 2\nc d 3000\n",
        'a,b,1.5\nb,c,2\nc,d,"3,000"\n',
        "a\tb\t1,5\nb\tc\t2\nc\td\t3\u202f000\n",
        "a|b|1.5\nb|c|+2\nc|d|3.0D+03\n",
        "  a   b\t 1.5 \n\n \t\nb c 2 # strong\n% aside\nc\t\td 3e3\n",
        "sep=;\nFROM;To;Weight (kg)\na;b;1,5\n;;\nb;c;2\nc;d;3000\n",
        "My network,,\nexported 2024-01-05, by me\n\nSource,Target,Weight\na,b,1.5\nb,c,2\nc,d,3000\n",
        "Trade links\na b 1.5\nb c 2\nc d 3000\n",
        "Trade links 2024\nsource target weight\na b 1.5\nb c 2\nc d 3000\n",
        "weight,kind,target,source\n1.5,x,b,a\n2,y,c,b\n3000,x,d,c\n",
        "gène,partenaire,affinité\na,b,1.5\nb,c,2\nc,d,3000\n",
        ",u,v,kg\n0,a,b,1.5\n1,b,c,2\n2,c,d,3000\n",
        '"from" "to" "weight"\n"1" "a" "b" 1.5\n"2" "b" "c" 2\n"3" "c" "d" 3000\n',
        "# weight source target\n1.5 a b\n2 b c\n3000 c d\n",
        "#source,target,weight\na,b,1.5\n#aside\nb,c,2\n# b,d,9\nc,d,3000\n",
        "source,target,weight\na,b,1.5\nsource,target,weight\nb,c,2\nc,d,3000\n",
        "source,target,weight\na,b,1.5,\nb,c,2,\nc,d,3000,\n",
        ",,,\n,source,target,weight\n,a,b,1.5\n,b,c,2\n,c,d,3000\n",
        'a, "b" , 1.5\n"b",c ,2\n \n c,d,3000\n',
        "a b {'weight': 1.5}\nb c {'colour': 'red', 'weight': 2}\nc d {'weight': np.float64(3000.0)}\n",
        "\ufeffsource,target,weight\na,b,1.5\n\ufeffsource,target,weight\nb,c,2\nc,d,3000\n",
        "  source target  weight\n0 a b 1.5\n1 b c 2\n2 c d 3000\n",
        "date,x,y,kg\n2020-01-01,a,b,1.5\n2020-01-02,b,c,2\n2020-01-03,c,d,3000\n",
        ",,a,b,c,d\n,a,0,1.5,0,0\n,b,1.5,0,2,0\n,c,0,2,0,3000\n,d,0,0,3000,0\n",
        "a,b,1\na,b,0.5\nb,c,2\nc,d,3000\n",
        "a,b,1.5\nb,a,1.5\nb,c,2\nc,b,2\nc,d,3000\nd,c,3000\n",
        ",a,b,c,d\na,0,1.5,0,0\nb,1.5,0,2,0\nc,0,2,0,3000\nd,0,0,3000,0\n",
        "name;d;c;b;a\na;;;1,5;\nb;;2;;1,5\nc;3000;;2;\nd;;3000;;\n",
        "a,b,c,d\n0,1.5,0,0\n1.5,0,2,0\n0,2,0,3000\n0,0,3000,0\n",
        "a 0 1.5 0 0\nb 1.5 0 2 0\nc 0 2 0 3000\nd 0 0 3000 0\n",
        "a b c d\na 0 1.5 0 0\nb 1.5 0 2 0\nc 0 2 0 3000\nd 0 0 3000 0\n",
        "a,b,c,d,name\n0,1.5,0,0,a\n1.5,0,2,0,b\n0,2,0,3000,c\n0,0,3000,0,d\n",
        ",a,b,c,d\na,,,,\nb,1.5,,,\nc,0,2,,\nd,0,0,3000,\n",
    ],
)
def test_ways_to_write_one_weighted_graph(read, text):
    assert read.arcs(text) == read.both_ways(WEIGHTED)


@pytest.mark.parametrize(
    "text",
    [
        "a b\nb c\nc d\n",
        "protein1,protein2\na,b\nb,c\nc,d\n",
        "Node A\tNode B\na\tb\nb\tc\nc\td\n",
        "0,1\na,b\nb,c\nc,d\n",
        "Nodes,4\nExported,today\n\nsource,target\na,b\nb,c\nc,d\n",
        "a,b,01.02.2020\nb,c,03.02.2020\nc,d,04.02.2020\n",
        "a b {}\nb c {}\nc d {}\n",
        "a,b,friend\nb,c,foe\nc,d,friend\n",
        "source,target,year\na,b,1999\nb,c,2001\nc,d,2004\n",
        "a b 1082040961\nb c 1082155839\nc d 1082414391\n",
    ],
)
def test_ways_to_write_one_unweighted_graph(read, text):
    assert read.arcs(text) == read.both_ways(PLAIN)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("10 3\n3 700\n", [3, 10, 700]),
        ("-4 0\n0 9000000000\n0 -4\n", [-4, 0, 9000000000]),
        ("007 7\n7 8\n", ["007", "7", "8"]),
        ("0x10 16\n16 +16\n", ["0x10", "16", "+16"]),
        ("1.0,2\n2.0,3\n3.0,4\n", [1, 2, 3, 4]),
        ("1.000e+00 2.000e+00 .5\n2.000e+00 1.000e+01 2\n", [1, 2, 10]),
        (
            "18446744073709551615 1\n18446744073709551614 1\n",
            ["18446744073709551615", "1", "18446744073709551614"],
        ),
        ("from,to\n1.1,1.10\n1.10,2\n", ["1.1", "1.10", "2"]),
        ("NA,NAN\nNAN,null\nnull,C#\nC#,None\n", ["NA", "NAN", "null", "C#", "None"]),
        ("C# F#\nF# 100%\n", ["C#", "F#", "100%"]),
        ("#ai,#ml,2\n#ml,data,3\n", ["#ai", "#ml", "data"]),
        ("# tags\nann #ai\n#ai #ml\n", ["ann", "#ai", "#ml"]),
        ('"Doe, J.","say ""hi"""\n"two\nlines",x\n', ["Doe, J.", 'say "hi"', "two\nlines", "x"]),
        ('"New York" "Los Angeles" 2\n"Los Angeles" O\'Hare 3\n', ["New York", "Los Angeles", "O'Hare"]),
        ("New York\tLos Angeles\nLos Angeles\tSan José\n", ["New York", "Los Angeles", "San José"]),
        ("Doe, J.;Roe, R.\nRoe, R.;Poe, E.\n", ["Doe, J.", "Roe, R.", "Poe, E."]),
        ('"Weird Al" Yankovic\tb\nb\tc\n', ["Weird Al Yankovic", "b", "c"]),
        ('5" disk,b\nb,c\n', ['5" disk', "b", "c"]),
        ("node1,node2\nnode3,node4\n", ["node1", "node2", "node3", "node4"]),
        ("source,a\na,target\nsource,target\n", ["source", "a", "target"]),
        ("u v\nv w\nw x\n", ["u", "v", "w", "x"]),
        ("x 1\n1 2\n2 3\n3 4\n", ["x", "1", "2", "3", "4"]),
        ("caf\u00e9,a\ncafe\u0301,b\n", ["café", "a", "b"]),
        ("% bip unweighted\n1 1\n1 2\n2 2\n", ["left 1", "left 2", "right 1", "right 2"]),
        ("4 6\n1 2\n1 3\n1 4\n2 3\n2 4\n3 4\n", [1, 2, 3, 4]),
        ("id,5,7,9\n5,0,1,0\n7,1,0,1\n9,0,1,0\n", [5, 7, 9]),
        ("10.0.0.1,10.0.0.2\n10.0.0.2,10.0.0.3\n", ["10.0.0.1", "10.0.0.2", "10.0.0.3"]),
        ("New York  Los Angeles  5\nLos Angeles   Rome  3\n", ["New York", "Los Angeles", "Rome"]),
        ("New York,a\nNew\xa0York,b\n", ["New York", "a", "b"]),
        ("Person,Friend\nann,bob\nbob,cy\ncy,ann\ncy,di\n", ["ann", "bob", "cy", "di"]),
        ("V1,V2\nann,bob\nbob,cyd\ncyd,ann\ncyd,dia\n", ["ann", "bob", "cyd", "dia"]),
        ("ed,flo\nann,bob\nbob,cy\ncy,ann\ndi,gus\n", ["ed", "flo", "ann", "bob", "cy", "di", "gus"]),
        ("9 9 4\n1 2 1\n2 3 1\n3 4 1\n4 5 1\n", [1, 2, 3, 4, 5]),
        ("state1,state2\n.9,.1\n.2,.8\n", ["state1", "state2"]),
        ("x,kid1,kid2,kid3\n0,1,1,0\n1,0,0,1\n1,0,0,0\n0,1,0,0\n", ["x", "kid1", "kid2", "kid3"]),
        ("0,5 0,5\n0,25 0,75\n", [0, 1]),
        (",0,1\n0,0,2\n1,2,0\n", [0, 1]),
        ("0,1,2,3\n0,1,0,0\n1,0,1,0\n0,1,0,1\n0,0,1,0\n", [0, 1, 2, 3]),
        ('"","X1","a.b"\n"1",0,2\n"a b",2,0\n', ["1", "a b"]),
    ],
)
def test_names_are_what_the_file_calls_them(read, text, names):
    assert read(text).nodes.tolist() == names


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize(
    "names", [["Zürich", "Genève"], ["é", "a"], ["µ", "°"], ["Œuvre", "5 €"], ["ÀÉÎ", "ÕÜ"]]
)
def test_encodings(read, encoding, names):
    assert read(f"{names[0]},{names[1]}\r\n".encode(encoding)).nodes.tolist() == names


@pytest.mark.parametrize("name", ["a℃", "✅Z", "№Z", "Bo→n"])
def test_valid_utf_8_is_never_taken_for_another_encoding(read, name):
    assert read(f"{name},b0\n").nodes[0] == name and not read.notes


def test_a_matrix_whose_labels_include_the_names_of_roles(read):
    names = ["Child1", "Child2", "Count", "source", "target", *"abcde"]
    text = "\n".join([",".join(names), *(",".join(map(str, row)) for row in 1 - np.eye(10, dtype=int))])
    assert read(text).nodes.tolist() == names


def test_an_accent_far_into_a_large_file_is_kept(read):
    for encoding in ("utf-8", "cp1252"):
        assert read(("a,b\n" * 200_000 + "b,Zürich\n").encode(encoding)).nodes[-1] == "Zürich"


def test_options_override_what_is_worked_out(read):
    assert read("Москва,Тверь\n".encode("cp1251"), encoding="windows-1251").nodes[0] == "Москва"
    assert read("who,whom\na,b\n", header=True).size == 2
    assert read("source,target\na,b\n", header=False).size == 4
    assert read("a:b\nb:c\n", separator=":").size == 3
    assert read("#a b\nb c\n", comments="").size == 3
    assert read("! made by hand\na b\n", comments="!").size == 2
    assert read.arcs("a\tb\t1,250\n", decimal=",")["a", "b"] == 1.25
    assert read.arcs("a\tb\t1,250\n", decimal=".")["a", "b"] == 1250
    assert read("1 2\n", "edges.graph", format="csv").size == 2


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ([3, 2], {("b", "a"): 1}),
        (["B", "A", "kg"], {("b", "a"): 4}),
        (["2", "3", "5"], {("a", "b"): 9}),
        ("a,b,kg", {("a", "b"): 4}),
        ({"source": "a", "target": "b"}, {("a", "b"): 9}),
        ({"source": "a", "target": "b", "weight": None}, {("a", "b"): 1}),
    ],
)
def test_columns_by_name_or_number(read, columns, expected):
    assert read.arcs("line,A,B,kg,weight\nx,a,b,4,9\n", columns=columns, directed=True) == expected


@pytest.mark.parametrize(
    ("text", "is_matrix"),
    [
        ("0 1 1\n1 0 1\n1 1 0\n", True),
        ("0 1 0\n0 0 1\n1 0 0\n", True),
        (".9 .1\n.2 .8\n", True),
        ("-1 1 0\n2 -3 1\n0 4 -4\n", True),
        ("0 1 1\n1 2 1\n2 0 1\n", False),
        ("1 2 0.5\n2 3 4\n3 1 7\n", False),
        ("1 2\n2 3\n", False),
        ("0 1\n1 2\n", False),
    ],
)
def test_a_tiny_square_table(read, text, is_matrix):
    assert read(text).source["layout"] == ("matrix" if is_matrix else "edges")
    assert np.array_equal(
        read(text, layout="matrix", kind="matrix").matrix.toarray(), np.loadtxt(text.splitlines())
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,b,1\nb,c,nan\n", "line 2: b -> c weighs nan"),
        ("a,b,NaN\nc,d,1\nd,e,1\n", "line 1: a -> b weighs nan"),
        ("# x\n\n1 2 1\n# y\n2 3 -inf\n", "line 5: 2 -> 3 weighs -inf"),
        ("1 2 1\n2 3 1e999\n", "line 2: 2 -> 3 weighs inf"),
        ("source,target,weight\na,b,1\n\n,,\nb,c,\n", "line 5: the weight is empty"),
        ("x,y,\nb,c,1\nc,d,1\n", "line 1: the weight is empty"),
        ("1\t2\t1\n2\t3\t\n3\t4\t1\n4\t5\t1\n", "line 2: the weight is empty"),
        ('"two\nlines",b,1\nb,c,heavy\nc,d,1\n', "line 3: the weight 'heavy' is not a number"),
        ("a,b,1\n,c,2\nc,d,1\n", "line 2: a node name is empty"),
        ("a,b,1\nb,c\nc,d,1\n", "line 2: the row has 2 fields where the others have 3"),
        ("x,y\nb,c,1\nc,d,1\n", "line 1: the row has 2 fields"),
        ("1 2\n2 3 1\n3 4 1\n", "line 1: the row has 2 fields"),
        ("1 2\n2 3 4\n3 4\n4 5\n", "line 2: the row has 3 fields"),
        ("1 2\n2 3\n3", "line 3: the row has 1 field"),
        ("source,target\na,b,1\nb,c,1\n", "line 2: the row has 3 fields where the header has 2"),
        ('a,b\nb,"c\nc,d\n', "line 2: a double quote is not closed"),
        ("a\tb\t1,250\nb\tc\t7\n", "line 1: the comma in '1,250' may mark decimals or thousands"),
        ("a;b;1,5\nb;c;2.5\n", "is not a number with the decimal mark"),
        ("a,b,1e308\na,b,1e308\n", "overflows"),
        ("0 1 0 1\n1 0 1 0\n0 1 0 1\n", "set load.columns"),
        (".5 .5\n.2 .8\n.1 .9\n", "not a square matrix"),
        (",a,b,c\na,0,1,0\nb,1,0,1\n", "not square: it has 2 rows and 3 columns"),
        (",a,b,c\nx,0,1,0\ny,1,0,1\n", "not"),
        (",a,b,c\na,0,1,0\nb,1,0,1\nx,0,1,0\n", "line 4: the row 'x' has no column"),
        (",a,b,c\na,0,1,0\nb,1,0,\nc,0,1,0\n", "line 3, column 4: the weight is empty"),
        ("2B,410,AER,2965,KZN\n2B,410,ASF,2966,KZN\n", "set load.columns"),
        ("ann knows bob\nbob likes cy\n", "recur in column 3"),
        ("source,weight\na,1\nb,2\n", "does not name two ends"),
        ("0.25\n0.5\n0.75\n", "are not states"),
        ("1\n2\n1\noops\n2\n", "line 4: 'oops' stands among numbered states"),
        ("a:b\nb:c\n", "set load.separator"),
        ("0,ann,bob\n1,bob,cy\n", "recur in column 3"),
        ("1 to 2\n2 to 3\n3 to 4\n4 to 1\n", "recur in column 3"),
        ("a: b c\nb: a c\nc: a b\n", "load.format to adjlist"),
        ("frame,state\n0,1\n1,2\n2,1\n", "does not name two ends"),
        ("a,b,$5\nb,c,$2\n", "line 1: the weight '$5' is not a number"),
        ("1/2 1/2\n1/4 3/4\n", "'1/2' is not a number"),
        ('{"nodes": [1, 2], "links": []}', "JSON"),
        ("", "the file is empty"),
        (" \n\n", "no rows"),
        ("\xa0\n", "no rows"),
        ("# only\n# comments\n", "no rows"),
        ("source,target\n", "a header and no rows"),
        (",a,b,c\n", "a header and no rows"),
        ("a,b\nb,c\0\0\0", "line 2: it holds a zero byte"),
    ],
)
def test_refusals_name_the_file_the_line_and_the_cause(read, text, expected):
    message = read.refusal(text, "bad.csv")
    assert "bad.csv" in message and expected in message


def test_a_wrong_column_lists_the_right_ones(read):
    assert "'source', 'target', or the numbers 1 to 2" in read.refusal("source,target\na,b\n", columns=[0, 1])


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("Trade links\na b 1.5\nb c 2\n", "'Trade links', was taken for a title"),
        ("source,target,kg,year\na,b,3,1999\n", "'kg' was taken for the weights"),
        ("source,target,year\na,b,1999\n", "'year' is not used"),
        ("Paris,Rome\nparis,Oslo\n", "'Paris' and 'paris' were kept as two"),
        ("# Nodes: 9 Edges: 30\n1 2\n", "may be cut short"),
    ],
)
def test_guesses_are_told(read, text, said):
    read(text)
    assert said in read.notes


def test_the_first_signed_weight_is_located(read):
    assert read("a,b,1\n# x\nb,c,-2\n").signed == "line 3: b -> c weighs -2"
    assert not read("a,b,3\na,b,-2\n").signed


def test_a_very_long_name_of_digits_does_not_stall_the_reader(read):
    assert read(f"{'9' * 200_000}x a\na b\n").size == 3


def test_a_zero_weight_keeps_its_nodes(read):
    graph = read("a,b,2\nb,c,0\n")
    assert (graph.size, graph.source["edges"]) == (3, 1)


@pytest.mark.parametrize("separator", [" ", ","])
def test_a_text_name_after_many_blocks_of_integers(read, separator):
    rows = [f"{node}{separator}{node + 1}" for node in range(100_000)]
    graph = read("\n".join([*rows, f"5{separator}005"]))
    assert graph.nodes.tolist() == [*map(str, range(100_001)), "005"]
    assert "line 100001: the row has 1" in read.refusal("\n".join([*rows, "7"]))


@pytest.mark.parametrize(
    "text",
    ["| source | target |\n|:--|---|\n| a | b |\n| b | c |\n", "from to\n---- --\na b\nb c\n"],
)
def test_a_ruler_under_the_header_is_no_edge(read, text):
    assert read.arcs(text) == read.both_ways({("a", "b"): 1, ("b", "c"): 1})
