"""The map: where the groups are, what they are called, and how they are coloured."""

from itertools import combinations
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import coarsegrain as cg
from coarsegrain.report.attributes import Coordinates, coordinates

SVG = "{http://www.w3.org/2000/svg}"


def mapped(columns, groups, colour=None, graph=None):
    """The circles by their group's name, and all the text, for a path whose nodes have these attributes."""
    graph = graph or nx.path_graph(len(groups))
    nx.set_node_attributes(graph, pd.DataFrame(columns).to_dict("index"))
    result = cg.coarsen(graph, partition={"method": "given", "labels": list(groups)}, evaluate=[])
    root = ElementTree.fromstring(result.figures(colour)["graph"].svg)
    circles = {each[0].text.partition("\n")[0]: each.attrib for each in root.iter(f"{SVG}circle")}
    return circles, [each.text for each in root.iter(f"{SVG}text")]


def place(circle):
    return np.array([float(circle["cx"]), float(circle["cy"])])


def test_groups_stand_at_their_coordinates_with_north_up_and_one_scale():
    circles, texts = mapped({"x": [0, 0, 4, 4, 0, 0], "y": [0, 0, 0, 0, 3, 3]}, "aabbcc")
    east, north = (place(circles[name]) - place(circles["a"]) for name in "bc")
    assert east[0] > 0 and [*east, *north] == pytest.approx(np.array([4, 0, 0, -3]) * east[0] / 4, abs=0.1)
    assert sorted(texts) == ["a", "b", "c"]


def test_a_region_across_the_date_line_stays_whole():
    columns = {"Longitude": [170, 170, 179, -179, -170, -170], "lat": [-17.0] * 6}
    west, middle, east = (place(each)[0] for each in mapped(columns, "aabbcc")[0].values())
    assert west < middle < east and middle == pytest.approx((west + east) / 2, abs=30)


def test_a_far_member_does_not_drag_its_group_away_and_a_group_without_a_place_is_left_out():
    circles, _ = mapped({"x": [0, 0, 0, 0, 100, 100, np.nan], "y": [0.0] * 7}, "aaaaabc")
    assert list(circles) == ["a", "b"] and place(circles["a"])[0] < 0.1 * place(circles["b"])[0]


def test_untitled_columns_are_coordinates_only_where_one_reading_fits():
    latitudes, longitudes = np.array([50.5, -33.9]), np.array([8.5, 151.2])
    assert coordinates({"7": latitudes, "8": longitudes}) == Coordinates("8", "7", True)
    assert coordinates({"7": latitudes, "8": latitudes}) is None
    assert coordinates({"7": latitudes, "8": longitudes, "9": latitudes}) is None
    assert coordinates({"price": latitudes, "weight": longitudes}) is None


def test_the_colour_is_the_attribute_that_the_groups_follow():
    columns = {"shift": list("xy" * 6), "team": list("rrrrbbbbrrrr"), "age": [20.0, 30] * 4 + [60, 70] * 2}
    circles, texts = mapped(columns, "aaaabbbbcccc")
    assert circles["a"]["fill"] == circles["c"]["fill"] != circles["b"]["fill"] and {"team", "r", "b"} <= set(
        texts
    )
    circles, texts = mapped(columns, "aaaabbbbcccc", colour="age")
    assert circles["a"]["fill"] == circles["b"]["fill"] != circles["c"]["fill"] and "57 to 65" in texts
    with pytest.raises(cg.InputError, match="choose from shift, team, age"):
        mapped(columns, "aaaabbbbcccc", colour="height")


@pytest.mark.parametrize(
    "columns",
    [
        {"x": [1.0] * 4, "y": [2.0] * 4},
        {"x": [0, np.inf, 1, 2], "y": [0, 1, np.nan, 1e300]},
        {"lat": [5e6, 6e6, 7e6, 8e6], "lon": [1e5, 2e5, 3e5, 4e5]},
        {"kind": [None] * 4, "age": [np.nan] * 4, "far": [np.inf, -np.inf, 0, 1]},
    ],
)
@pytest.mark.filterwarnings("error")
def test_odd_attributes_still_give_a_map(columns):
    for colour in (None, *columns):
        circles, _ = mapped(columns, "aabb", colour)
        assert len(circles) == 2 and np.isfinite([place(each) for each in circles.values()]).all()


def test_of_very_many_groups_the_heaviest_are_drawn_and_named():
    circles, texts = mapped({}, [0] * 50 + list(range(1, 401)))
    assert len(circles) == 300 and texts[0] == "0" and len(texts) <= 50
    assert all(np.any(place(a) != place(b)) for a, b in combinations(circles.values(), 2))
