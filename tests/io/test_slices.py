"""Relations and times in GEXF and Pajek. The expected weights follow GEXF's primer."""

import pytest

WEIGHT = '<attribute id="w" title="Weight" type="float">{}</attribute><attribute id="k" title="km"/>'


def gexf(edge="", inner="", node="", default=""):
    """The edge from a to b is under test. That from b to c always exists."""
    return (
        f'<gexf><graph mode="dynamic"><attributes class="edge">{WEIGHT.format(default)}</attributes>'
        f'<node id="a" {node}/><node id="b"/><node id="c"/>'
        f'<edge source="a" target="b" {edge}>{inner}</edge><edge source="b" target="c"/></graph></gexf>'
    )


def values(*times, attribute="w"):
    """The weights 10, 20 and so on."""
    each = (f'<attvalue for="{attribute}" value="{10 * k}" {when}/>' for k, when in enumerate(times, 1))
    return f"<attvalues>{''.join(each)}</attvalues>"


@pytest.mark.parametrize(
    ("text", "weights"),
    [
        (gexf(inner=values('start="1" endopen="5"', 'start="5"')), {"0": 0, "4.5": 10, "5": 20, "all": 30}),
        (gexf(inner=values('end="5"', 'startopen="5"')), {"5": 10, "6": 20}),
        (gexf(inner=values('start="1"', 'start="3" end="4"')), {"2": 10, "3": 20, "9": 0}),
        (gexf(inner=values('start="5"', 'start="1" end="2"')), {"2": 20, "9": 10}),
        (gexf('weight="9"', values('end="4"', 'start="6"')), {"4": 10, "5": 0, "6": 20}),
        (gexf('weight="9"', values('end="4"', 'start="6"'), default="<default>3</default>"), {"5": 3}),
        (gexf('end="4"', values('start="1"')), {"4": 10, "5": 0}),
        (gexf('start="7"', '<spells><spell end="2"/><spell start="4" end="5"/></spells>'), {"1": 1, "7": 0}),
        (gexf(node='end="4"'), {"4": 1, "5": 0}),
        (gexf(inner=values('end="4"', 'start="6"', attribute="k")), {"km:4": 1 / 10, "km:6": 1 / 20}),
        (
            gexf(inner=values('start="2009-03-01"', 'start="2009-03-10T12:00:00"')),
            {"2009-03-10": 10, "2009-03-10T14:00:00+01:00": 20},
        ),
        (
            '*Vertices 3\n1 a\n2 b\n3 c\n*Edges :1 "likes"\n1 2 5 [1]\n1 2 7 [2]\n',
            {"1": 5, "likes:2": 7, "all": 12},
        ),
        (
            '*Vertices 2\n1 a\n2 b\n*Edges :1 "likes"\n1 2 5 [1]\n1 2 7 [2]\n'
            '*Edges :2 "fears"\n1 2 1 [2-*]\n',
            {"likes:2": 7, "2:9": 1, "all:2": 8, "likes:all": 12},
        ),
        ("*Vertices 3\n1 a [1-2]\n2 b\n3 c\n*Edges\n1 2 5 [1-*]\n2 3 1 [2-*]\n", {"2": 5, "3": 0}),
    ],
)
def test_the_weight_at_a_moment(read, text, weights):
    assert {key: read.arcs(text, key=key).get(("a", "b"), 0) for key in weights} == weights


@pytest.mark.parametrize(
    ("text", "key"),
    [
        (gexf(inner=values('start="1"', 'start="3"')), None),
        (gexf(inner=values('start="1"', 'start="3"')), "wieght"),
        (gexf(inner=values('start="2009-03-01"', 'start="2009-04-01"')), "2010"),
        (gexf(inner=values('start="March"', 'start="April"')), "2010-01-01"),
        (gexf(), "2004"),
        ('*Vertices 2\n*Edges :1 "likes"\n1 2 5 [1]\n1 2 7 [2]\n', None),
        ('*Vertices 2\n*Edges :1 "likes"\n1 2 5 [1]\n1 2 7 [2]\n', "likes"),
        ("*Vertices 2\n*Edges\n1 2 5 [1-*]\n1 2 7 [2-*]\n", "likes"),
        ("*Vertices 2\n*Edges\n1 2 5\n", "likes"),
        ("source,target\na,b\n", "likes"),
        ("a b {'km': 2}\n", "miles"),
    ],
)
def test_a_key_that_is_missing_or_misspelt_is_refused(read, text, key):
    assert "load.key" in read.refusal(text, key=key)
