import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp

import coarsegrain as cg
from coarsegrain._util.errors import ConvergenceError, InputError, PluginError
from coarsegrain.core.eigensolver import Eigensolver
from coarsegrain.linalg.eigen.modes import find_modes
from coarsegrain.linalg.pencil import Selection
from coarsegrain.stages.geometry.eigensolvers import Dense, Krylov, Lobpcg, ShiftInvert
from tests.chains import polling
from tests.graphs import ROOT, cycle, grid, planted, random_graph, star
from tests.pencils import assert_leading, laplacian_pencil, matrix_pencil, walk_pencil

SOLVERS = {
    "dense": Dense(),
    "shift-invert": ShiftInvert(),
    "krylov": Krylov(),
    "polynomial": Lobpcg(),
    "multigrid": Lobpcg(preconditioner="multigrid"),
}
GRAPHS = {
    "cycle": lambda: cycle(200),
    "cube": lambda: grid(7, 7, 7),
    "hypercube": lambda: grid(*[2] * 8),
    "star": lambda: star(300),
    "complete": lambda: sp.csr_array(1 - np.eye(170)),
    "expander": lambda: random_graph(400, 12),
    "power law": lambda: planted(400, 1200, 4, 0.9, directed=False, exponent=2.5)[0],
}


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("build", [laplacian_pencil, walk_pencil, matrix_pencil])
@pytest.mark.parametrize("name", GRAPHS)
def test_every_solver_finds_every_copy(name, build, solver):
    pencil = build(GRAPHS[name]())
    found = find_modes(pencil, Selection(count=10), SOLVERS[solver])
    assert_leading(pencil, found, 10)
    assert np.linalg.svd(found.vectors, compute_uv=False)[-1] > 0.01


@pytest.mark.parametrize("solver", ["dense", "shift-invert", "krylov"])
@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("build", [laplacian_pencil, walk_pencil])
def test_solvers_of_directed_graphs(build, side, solver):
    pencil = build(planted(200, 2400, 5, 0.95)[0])
    assert_leading(pencil, find_modes(pencil, Selection(count=4, side=side), SOLVERS[solver]), 4)


@pytest.mark.parametrize(
    "make, solver",
    [
        (lambda: laplacian_pencil(random_graph(77)), "dense"),
        (lambda: laplacian_pencil(grid(60, 61)), "shift-invert"),
        (lambda: laplacian_pencil(grid(30, 31, 32)), "lobpcg"),
        (lambda: laplacian_pencil(random_graph(5000, 12)), "lobpcg"),
        (lambda: matrix_pencil(planted(5000, 50_000, 4, 0.9)[0]), "krylov"),
    ],
)
def test_the_choice_follows_the_graph(make, solver):
    assert find_modes(make(), Selection(count=2)).details["solver"] == solver


def test_a_solver_refuses_what_it_cannot_reach():
    with pytest.raises(InputError, match="use `auto`"):
        find_modes(matrix_pencil(random_graph(100, directed=True)), Selection(count=2), Lobpcg())


def test_an_iteration_that_stops_short_fails():
    with pytest.raises(ConvergenceError, match="after 2 steps"):
        find_modes(laplacian_pencil(grid(30, 30)), Selection(count=2), Lobpcg(steps=2))


class Sloppy(Eigensolver):
    """LAPACK's vectors, with noise."""

    name = "sloppy"
    noise: float = 0.0
    missing: int = 0

    def solve(self, problem):
        rates, vectors = np.linalg.eigh(problem.dense())
        vectors += self.noise * np.random.default_rng(0).random(vectors.shape)
        count = problem.count - self.missing
        return rates[:count], vectors[:, :count] / problem.roots[:, None]


def test_a_plugins_answer_is_deflated_widened_and_checked():
    pencil, selection = laplacian_pencil(cycle(50)), Selection(count=3)
    assert_leading(pencil, find_modes(pencil, selection, Sloppy()), 4)
    with pytest.raises(ConvergenceError, match="relative residual"):
        find_modes(pencil, selection, Sloppy(noise=1e-3))
    with pytest.raises(PluginError, match="`sloppy` was asked for"):
        find_modes(pencil, selection, Sloppy(missing=1))


def test_a_small_graph_needs_no_kernel():
    script = """
import sys, coarsegrain as cg
cg.eigenpairs("configs/data/les-miserables.csv", count=5)
modules = [module for name, module in sys.modules.items() if name.startswith("coarsegrain.linalg.")]
assert not [each for module in modules for each in vars(module).values() if getattr(each, "signatures", 0)]
"""
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("solver", ["polynomial", "multigrid"])
def test_weights_over_eight_decades_on_an_expander(solver):
    links = sp.triu(random_graph(800), format="csr")
    links.data = 10 ** np.random.default_rng(0).uniform(-4, 4, links.nnz)
    pencil = laplacian_pencil(links + links.T)
    assert_leading(pencil, find_modes(pencil, Selection(count=6), SOLVERS[solver]), 6)


def test_a_large_even_mesh_takes_multigrid():
    found = find_modes(laplacian_pencil(grid(640, 650)), Selection(count=2))
    assert found.details["solver"] == "lobpcg"
    np.testing.assert_allclose(found.rates, 2 - 2 * np.cos(np.pi / np.array([650, 640])), rtol=1e-6)


def test_modes_that_crowd_the_rim_of_the_spectrum():
    pencil = walk_pencil(random_graph(600, 6, directed=True))
    assert_leading(pencil, find_modes(pencil, Selection(count=12), Krylov()), 12)


def test_krylov_finds_the_slowest_modes_of_a_stiff_rate_matrix():
    rates = polling(6)[0]
    found = cg.eigenpairs(rates, count=6, solver="krylov").values
    true = np.linalg.eigvals(rates.toarray())
    assert len(found) >= 6
    assert np.sort(-found.real) == pytest.approx(np.sort(-true.real)[1 : len(found) + 1], rel=1e-6)
