"""Each row of the table in docs/methods/eigen.md, and that the page and the code agree."""

import inspect
import re
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp

import coarsegrain as cg
from coarsegrain.linalg.algebra import laplacian
from coarsegrain.linalg.eigen import choice
from coarsegrain.linalg.eigen.modes import find_modes
from coarsegrain.linalg.eigen.problem import Eigenproblem
from coarsegrain.linalg.pencil import Pencil, Selection
from tests.graphs import ROOT, cycle, grid, path, random_graph
from tests.pencils import laplacian_pencil, matrix_pencil, reference
from tests.sharding import Shards


def sharded(pencil):
    return replace(pencil, matrix=Shards.of(pencil.matrix))


def stiff_digraph():
    links = random_graph(2500, directed=True)
    return laplacian_pencil(sp.diags_array(np.geomspace(1, 1e4, 2500)) @ links)


ROWS = [
    (lambda: laplacian_pencil(grid(10, 10)), None),
    (lambda: sharded(laplacian_pencil(grid(20, 20))), None),
    (lambda: sharded(matrix_pencil(random_graph(400, directed=True))), None),
    (lambda: laplacian_pencil(grid(20, 20)), 1.5),
    (lambda: laplacian_pencil(grid(20, 20)), None),
    (stiff_digraph, None),
    (lambda: laplacian_pencil(grid(30, 31, 32)), None),
    (lambda: matrix_pencil(path(1000)), None),
    (lambda: laplacian_pencil(random_graph(5000, 12)), None),
    (lambda: matrix_pencil(random_graph(300, directed=True)), None),
    (lambda: matrix_pencil(random_graph(5000, 12, directed=True)), None),
]


def documented_rows():
    """The method and the reason of each numbered row."""
    page = (ROOT / "docs/methods/eigen.md").read_text(encoding="utf-8")
    return re.findall(r"^\| \d+ \|[^|]+\| `([a-z-]+)`[^|]*\| ([^|]+) \|$", page, re.MULTILINE)


def test_the_page_lists_the_choices_in_the_order_of_the_code():
    in_code = re.findall(r'Choice\(\s*"([a-z-]+)",\s*"([^"]+)"', inspect.getsource(choice.choose))
    assert documented_rows()[:-1] == in_code
    assert len(in_code) == len(ROWS)


@pytest.mark.parametrize("row", range(len(ROWS)))
def test_an_input_for_each_row_takes_that_row(row):
    make, near = ROWS[row]
    pencil = make()
    chosen = choice.choose(Eigenproblem(pencil, 4, near or pencil.leading))
    assert (chosen.name, chosen.reason) == documented_rows()[row]


def test_an_iteration_that_falls_short_hands_over_and_says_so():
    ring = sp.csr_array(sp.triu(cycle(600)) * 0.5 + sp.tril(cycle(600)))
    ring[0, 599], ring[599, 0] = 1.0, 0.5
    pencil = matrix_pencil(ring)
    found = find_modes(pencil, Selection(3))
    assert found.details["solver"] == "shift-invert"
    assert found.details["reason"].startswith("krylov fell short")
    np.testing.assert_allclose(found.values.real[:3], reference(pencil).real[:3])


def test_the_report_says_which_method_ran_and_why(tmp_path):
    result = cg.coarsen(grid(20, 20), size=10)
    result.save(tmp_path / "out")
    geometry = result.report["geometry"]
    assert geometry["reason"] in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert (geometry["solver"], geometry["reason"]) == documented_rows()[4]
    named = cg.eigenpairs(grid(20, 20), count=2, solver="krylov").details
    assert (named["solver"], named["reason"]) == ("krylov", "it was asked for by name")


def test_pieces_that_took_different_methods_are_told_apart():
    details = cg.eigenpairs(sp.block_diag([path(200), path(300)]), count=3).details
    assert details["solver"] == "dense, shift-invert"
    assert details["reason"].startswith("dense where the matrix is small")


@pytest.mark.parametrize("sides", [(5, 6), (20, 21), (24, 23, 22)])
def test_a_grounded_system_skips_the_zero_mode_of_a_component_without_ground(sides):
    size = np.prod(sides)
    ground = np.r_[np.full(size, 0.01), 0, 0]
    matrix = sp.csr_array(
        laplacian(sp.block_diag([grid(*sides), 9 * path(2)], "csr")) + sp.diags_array(ground)
    )
    pencil = Pencil(matrix, np.ones(size + 2), True, "smallest", ground=ground)
    found = find_modes(pencil, Selection(4, spare=2, tolerance=5e-5))
    exact = np.sort(sum(np.ix_(*[2 - 2 * np.cos(np.pi * np.arange(n) / n) for n in sides])).ravel()) + 0.01
    assert found.trivial == 1
    np.testing.assert_allclose(found.rates, exact[:4], rtol=5e-5)
    np.testing.assert_allclose(found.spare_rates, exact[4:6], rtol=5e-3)
