import os
import re
import shutil
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import coarsegrain as cg
from coarsegrain.plugin import Split, Tree
from coarsegrain.report.charts import Axis
from coarsegrain.report.tree import draw_tree
from tests.chains import four_wells
from tests.graphs import path, planted

MARKUP = ["<script>", "</title><img src=x onerror=alert(1)>", "{{ 7 * 7 }}", 'a&b"c']
SVG = "{http://www.w3.org/2000/svg}"


def marked_up_ring(directed):
    names = [*MARKUP, *map(str, range(8))]
    edges = pd.DataFrame({"source": names, "target": np.roll(names, 1), "weight": np.arange(1, 13)})
    return cg.coarsen(edges, size=[4, 2], load={"directed": directed})


def texts(figure):
    return [each.text or "" for each in ElementTree.fromstring(figure.svg).iter(f"{SVG}text")]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_browser_shows_names_as_text_without_errors_or_requests(tmp_path):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium"), chromium_sandbox=False, env=dict(os.environ)
        )
        for directed in (False, True):
            marked_up_ring(directed).save(tmp_path / "out")
            page, events, address = (
                browser.new_page(offline=True),
                [],
                (tmp_path / "out/report.html").as_uri(),
            )
            for event in ("console", "pageerror", "dialog", "request"):
                page.on(event, lambda what, events=events: events.append(getattr(what, "url", what)))
            page.goto(address)
            assert events == [address]
            assert all(name in page.inner_text("body") for name in MARKUP)
            assert page.locator("script, img").count() == 0
            assert page.locator("#graph circle").count() == 4


@pytest.mark.parametrize(
    "data, size, names",
    [
        (path(40), [8, 4], {"graph", "diffusion", "eigenvalues", "sizes", "error"}),
        (path(40), 1, {"graph", "diffusion", "eigenvalues", "sizes"}),
        (planted(80, 800, 4, 0.9, 0)[0], 4, {"graph", "information", "sizes", "path", "tree"}),
        (four_wells(12), 4, {"graph", "sizes", "eigenvalues", "course", "timescales", "chapman_kolmogorov"}),
    ],
)
def test_each_kind_of_run_has_its_figures_also_when_reopened(data, size, names, tmp_path):
    result = cg.coarsen(data, size=size, output=tmp_path / "out")
    figures = result.figures()
    assert set(figures) == names
    assert figures == cg.open_result(tmp_path / "out").figures()
    for figure in figures.values():
        assert texts(figure) and not re.search(r"\b(nan|inf)\b", figure.svg)
        assert figure.svg in (tmp_path / "out/report.html").read_text("utf-8")


def test_the_notebook_card_keeps_text_as_text(tmp_path):
    (edges := tmp_path / "<b>.csv").write_text("a,b\nb,c\nc,d\n")
    card = cg.coarsen(edges, size=2)._repr_html_()
    assert "&lt;b&gt;.csv" in card and "<b>" not in card


def test_the_tree_leaves_out_branches_that_were_merged_away():
    splits = [Split(0, 1, 1), Split(0, 2, 2), Split(1, 3, 2), Split(3, 4, 3)]
    figure = draw_tree(Tree("tree", "Tree", splits, [4, 0, 1]))
    assert sorted(text for text in texts(figure) if "group" in text) == ["group 0", "group 1", "group 2"]
    assert figure.svg.count("<circle") == 3


@pytest.mark.parametrize("values", [[0, 1], [3.5, 3.5], [1e-12, 1], [-5e6, 2e7], [0.9991, 0.9992], [0, 0]])
def test_ticks_say_where_they_stand(values):
    axis = Axis(np.array(values, float), 0, 100)
    assert (ticks := axis.ticks())
    for pixel, label in ticks:
        assert 0 <= pixel <= 100 and pixel == pytest.approx(axis(float(label.replace(",", ""))))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_in_a_browser_the_names_on_a_crowded_map_neither_overlap_nor_leave_it(tmp_path):
    from playwright.sync_api import sync_playwright

    cg.coarsen(nx.les_miserables_graph(), size=60, output=tmp_path / "out")
    with sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium"), chromium_sandbox=False, env=dict(os.environ)
        )
        page = browser.new_page(offline=True)
        page.goto((tmp_path / "out/report.html").as_uri())
        boxes = page.locator("#graph text").evaluate_all(
            "all => all.map(each => each.getBBox()).map(box => [box.x, box.y, box.width, box.height])"
        )
    low, extent = np.hsplit(np.array(boxes), 2)
    high = low + extent - 1
    assert len(boxes) >= 40 and low.min() >= 0 and high[:, 0].max() <= 980
    assert ((low[:, None] < high) & (high[:, None] > low)).all(axis=2).sum() == len(boxes)
