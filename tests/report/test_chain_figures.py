"""A chain's figures: rates on the map, intervals, the frames, and one name for each group."""

from xml.etree import ElementTree

import numpy as np
import pytest

import coarsegrain as cg
from tests import chains

BLOCKS = chains.coupled_blocks([4, 4, 4], 0.15)


def words(figure, tag="text"):
    return [each.text for each in ElementTree.fromstring(figure.svg).iterfind(f".//{{*}}{tag}")]


@pytest.mark.parametrize("names", [None, np.repeat(["open", "shut", "stuck"], 4)])
def test_a_group_has_one_name_everywhere(names):
    options = {"size": 3} if names is None else {"partition": {"method": "given", "labels": names}}
    result = cg.coarsen(BLOCKS, **options)
    figures, expected = result.figures(), set(result.group_table()["name"])
    assert expected == ({"group 0", "group 1", "group 2"} if names is None else set(names))
    assert expected <= set(words(figures["graph"])) & set(words(figures["chapman_kolmogorov"]))


@pytest.mark.parametrize("in_columns", [False, True])
@pytest.mark.parametrize("continuous", [False, True])
def test_the_map_has_the_small_chains_rates(continuous, in_columns):
    matrix = BLOCKS.toarray() - continuous * np.eye(12)
    structure = {"method": "generator" if continuous else "stochastic", "time_step": 0.5, "time_unit": "ns"}
    result = cg.coarsen(matrix.T if in_columns else matrix, size=3, structure=structure)
    rate = (result.matrix[1, 0] if in_columns else result.matrix[0, 1]) / (0.5 if continuous else 1)
    figure = result.figures()["graph"]
    assert f"{rate:.2g}" in words(figure) and f"group 0 → group 1: {rate:.4g}" in words(figure, "title")
    assert ("rates per ns" if continuous else "chances in a step of 0.5 ns") in figure.caption


def test_groups_without_mass_lead_to_the_targets_that_the_table_marks(tmp_path):
    structure = {"method": "stochastic", "targets": {"won": [20, 21], "lost": [23]}}
    cg.coarsen(chains.absorbing_path(20, ends=4), size=5, structure=structure, output=tmp_path / "out")
    result = cg.open_result(tmp_path / "out")
    assert result.group_table()["terminal"].tolist() == ["", "", "won", "", "lost"]
    assert any(each.startswith("group 0 → won") for each in words(result.figures()["graph"], "title"))


def test_a_trajectory_shows_its_intervals_its_lags_and_its_frames():
    frames = chains.walk(BLOCKS, 20_000)
    result = cg.coarsen(frames, size=3)
    charts, found = {each.name: each for each in result.charts}, result.report["kinetics"]
    assert [each.y for each in charts["timescales"].series[-2:]] == found["timescales"]["interval"]
    assert charts["lags"].series[0].y[0] == pytest.approx(found["timescales"]["full"][0])
    rings, macro = charts["chapman_kolmogorov"].series[-3], result.macrostates(frames)
    lag = int(rings.x[2])
    assert rings.y[2] == pytest.approx(np.mean(macro[lag:][macro[:-lag] == 0] == 0))
