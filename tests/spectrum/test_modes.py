import numpy as np
import pytest
import scipy.sparse as sp

from coarsegrain.core.data import Selection
from coarsegrain.spectrum import find_modes
from tests.graphs import cycle, from_edges, grid, path, random_graph, star
from tests.pencils import assert_leading, laplacian_pencil, matrix_pencil, walk_pencil


def drifting_ring(n, forward=0.7):
    nodes = np.arange(n)
    ahead = from_edges(n, nodes, (nodes + 1) % n, directed=True)
    return forward * ahead + (1 - forward) * ahead.T


GRAPHS = {
    "small": lambda: random_graph(40),
    "cycle": lambda: cycle(400),
    "grid": lambda: grid(20, 20),
    "cube": lambda: grid(7, 7, 7),
    "star": lambda: star(400),
    "expander": lambda: random_graph(500, 12),
    "pieces": lambda: sp.block_diag([grid(17, 18), *[cycle(3)] * 9, path(50), sp.csr_array((2, 2))]),
    "small directed": lambda: random_graph(40, directed=True),
    "directed": lambda: random_graph(400, directed=True),
    "ring": lambda: drifting_ring(301),
}


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("build", [laplacian_pencil, walk_pencil, matrix_pencil])
@pytest.mark.parametrize("name", GRAPHS)
def test_leading_modes_agree_with_lapack(name, build, side):
    pencil = build(GRAPHS[name]())
    assert_leading(pencil, find_modes(pencil, Selection(count=6, side=side)), 6)
