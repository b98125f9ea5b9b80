"""Each check of a graph's verdict falls when a good model is spoilt in the way that it should catch.

The spoilt figure lies just past a limit where that can be arranged, so that a loosened limit fails too.
"""

from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp

import coarsegrain as cg
from coarsegrain.core.registry import find
from coarsegrain.core.verdict import GRADES
from coarsegrain.plugin import Reducer

MESH = nx.convert_node_labels_to_integers(nx.grid_2d_graph(40, 25))
SOCIAL = nx.planted_partition_graph(8, 50, 0.4, 0.004, seed=0)


def spoiling(name, change):
    """The built-in reducer `name`, whose matrix then goes through `change`."""
    reducer = find("reduce", name)()

    class Spoilt(Reducer):
        provides = reducer.provided()

        def reduce(self, lumped):
            good = reducer.reduce(lumped)
            return replace(good, matrix=sp.csr_array(change(good.matrix)))

    return Spoilt()


def check(result, words):
    (found,) = [each for each in result.report["verdict"]["checks"] if words in each["question"]]
    return found


def assert_falls(good, spoilt, words, to):
    assert check(good, words)["grade"] == "Faithful"
    assert check(spoilt, words)["grade"] == to
    assert GRADES.index(spoilt.report["verdict"]["grade"]) >= GRADES.index(to)


def on_groups(graph, labels, purpose):
    return cg.coarsen(graph, purpose=purpose, partition={"method": "given", "labels": list(labels)})


@pytest.fixture(scope="module")
def mesh():
    return cg.coarsen(MESH, size=200)


@pytest.fixture(scope="module")
def social():
    return cg.coarsen(SOCIAL, size=8)


def test_the_good_models_are_faithful(mesh, social):
    assert mesh.report["verdict"]["grade"] == social.report["verdict"]["grade"] == "Faithful"


@pytest.mark.parametrize(("factor", "grade"), [(1.05, "Close"), (1.15, "Rough"), (1.6, "Coarse")])
def test_heat_that_spreads_too_fast(mesh, factor, grade):
    spoilt = cg.coarsen(MESH, size=200, reduce=spoiling("calibrated", lambda matrix: factor * matrix))
    assert_falls(mesh, spoilt, "slow diffusion", grade)


@pytest.mark.parametrize(("factor", "grade"), [(0.92, "Close"), (0.8, "Rough"), (2.3, "Coarse")])
def test_modes_that_were_not_fitted(mesh, factor, grade):
    spoilt = cg.coarsen(MESH, size=200, reduce=spoiling("calibrated", lambda matrix: factor * matrix))
    assert_falls(mesh, spoilt, "not fitted", grade)


@pytest.mark.parametrize(("length", "grade"), [(5, "Close"), (8, "Rough"), (13, "Coarse")])
def test_strips_that_cannot_follow_the_modes(mesh, length, grade):
    rows, columns = np.divmod(np.arange(1000), 25)
    strips = {"method": "given", "labels": list(25 * rows + columns // length)}
    spoilt = cg.coarsen(MESH, purpose="diffusion", partition=strips, geometry={"count": 12})
    assert_falls(mesh, spoilt, "group averages lose", grade)


@pytest.mark.parametrize(("factor", "grade"), [(1.2, "Close"), (1.45, "Rough"), (2.2, "Coarse")])
def test_walkers_that_leave_too_soon(social, factor, grade):
    reducer = spoiling("exits", lambda matrix: factor * matrix)
    assert_falls(social, cg.coarsen(SOCIAL, size=8, purpose="communities", reduce=reducer), "walkers", grade)


def test_a_directed_map_with_summed_weights():
    streets = sp.csr_array(nx.to_scipy_sparse_array(MESH, dtype=float))
    streets.data *= np.random.default_rng(0).random(streets.nnz) < 0.995
    streets.eliminate_zeros()
    good, summed = (cg.coarsen(streets, size=100, reduce=each) for each in (None, "galerkin"))
    assert_falls(good, summed, "walkers", "Coarse")


@pytest.mark.parametrize(("share", "grade"), [(0.3, "Close"), (0.52, "Rough"), (1, "Coarse")])
def test_groups_that_ignore_the_communities(social, share, grade):
    rng = np.random.default_rng(0)
    labels = np.where(rng.random(400) < share, rng.integers(8, size=400), social.labels)
    assert_falls(social, on_groups(SOCIAL, labels, "communities"), "modularity", grade)


def test_a_random_graph_has_no_faithful_communities():
    result = cg.coarsen(nx.gnm_random_graph(500, 5000, seed=0), size=10)
    assert result.report["verdict"]["grade"] == "Rough"


@pytest.mark.parametrize(("nodes", "grade"), [(130, "Close"), (300, "Rough"), (550, "Coarse")])
def test_one_giant_group(mesh, nodes, grade):
    labels = np.where(np.arange(1000) < nodes, 200, mesh.labels)
    assert_falls(mesh, on_groups(MESH, labels, "diffusion"), "largest group", grade)


@pytest.mark.parametrize(("joined", "grade"), [(16, "Close"), (95, "Rough")])
def test_groups_in_two_pieces(mesh, joined, grade):
    labels = np.where(mesh.labels < joined, mesh.labels + 105, mesh.labels)
    assert_falls(mesh, on_groups(MESH, labels, "diffusion"), "connected", grade)


@pytest.mark.parametrize(("moved", "grade"), [(3, "Close"), (20, "Rough"), (120, "Coarse")])
def test_roles_that_are_mixed_up(moved, grade):
    roles = np.arange(120) % 4
    arcs = (roles[:, None] + 1) % 4 == roles
    labels = np.where(np.arange(120) < moved, np.random.default_rng(1).integers(4, size=120), roles)
    good, spoilt = cg.coarsen(1.0 * arcs, size=4), on_groups(1.0 * arcs, labels, "roles")
    assert_falls(good, spoilt, "tells the nodes apart", grade)


@pytest.mark.parametrize(("factor", "grade"), [(1.02, "Close"), (1.2, "Rough"), (2.2, "Coarse")])
def test_eigenvalues_that_move(factor, grade):
    settings = {"size": 8, "structure": "adjacency", "geometry": {"count": 1}, "partition": "optimal"}
    good = cg.coarsen(SOCIAL, **settings)
    spoilt = cg.coarsen(SOCIAL, **settings, reduce=spoiling("galerkin", lambda matrix: factor * matrix))
    assert_falls(good, spoilt, "kept eigenvalues", grade)


def test_roles_that_suit_only_a_few_heavy_nodes():
    light = np.arange(120) % 4
    arcs = sp.block_diag(
        [1e6 * np.roll(np.eye(3), 1, axis=1), 1.0 * ((light[:, None] + 1) % 4 == light)], "csr"
    )
    good, spoilt = (on_groups(arcs, np.r_[0, 1, 2, 3 + each], "roles") for each in (light, 0 * light))
    assert check(spoilt, "tells the nodes apart")["grade"] == "Faithful"
    assert_falls(good, spoilt, "light nodes", "Coarse")


def test_one_community_is_not_graded():
    result = cg.coarsen(nx.karate_club_graph(), size=1, purpose="communities")
    assert result.report["verdict"]["grade"] == "Ungraded"
