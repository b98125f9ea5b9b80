import numpy as np
import pytest
import scipy.sparse as sp

from coarsegrain.core.data import Selection
from coarsegrain.spectrum import find_modes
from coarsegrain.spectrum.solvers import Dense, Krylov, Lobpcg, ShiftInvert
from tests.graphs import cycle, grid, planted, random_graph, star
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
