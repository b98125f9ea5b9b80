import gc
import math
import weakref

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import coarsegrain as cg
from coarsegrain._util.errors import InputError, SizeError
from coarsegrain.core.data import Graph
from coarsegrain.search import Trial, require_tolerance, smallest, suggested_sizes
from coarsegrain.stages.geometry import eigen
from coarsegrain.stages.structure.chains import Stochastic
from coarsegrain.stages.structure.graphs import Laplacian
from tests import chains
from tests.graphs import DATA, cycle, grid, needs_data, planted, random_graph
from tests.spectra import shifts


@given(st.integers(1, 10**7), st.floats(0.3, 4), st.floats(1e-4, 10), st.integers(1, 50))
def test_a_falling_error_is_followed_to_its_crossing_in_few_trials(nodes, power, tolerance, lost_below):
    def error(size):
        return math.inf if size < min(lost_below, nodes) else (nodes / size) ** power - 1

    trials = smallest(lambda size: Trial(size, error(size)), tolerance, nodes)
    best = trials[-1].size
    assert error(best) <= tolerance and len(trials) <= 25
    assert best == 1 or error(min(best - 1, int(best / 1.02))) > tolerance


@pytest.mark.parametrize("seed", range(20))
def test_a_noisy_error_ends_near_the_least_size_of_a_scan(seed):
    errors = 300 / np.arange(1, 2001) * np.random.default_rng(seed).lognormal(0, 0.02, 2000)
    best = smallest(lambda size: Trial(size, errors[size - 1]), 1, 2000)[-1]
    assert errors[best.size - 1] <= 1 and best.size <= 1.1 * (np.argmax(errors <= 1) + 1)


def test_the_search_starts_from_what_the_constraints_allow():
    def attempt(size):
        if size < 77:
            raise SizeError("too few", 77)
        return Trial(size, 0.0)

    assert smallest(attempt, 0.1, 1000)[-1].size == 77


def test_a_tolerance_out_of_reach_gives_the_least_error():
    with pytest.raises(InputError, match="least error found is 0.5"):
        require_tolerance(smallest(lambda size: Trial(size, 0.5), 0.1, 1000), 0.1)


def test_only_the_chosen_trial_is_kept_alive():
    alive = weakref.WeakSet()

    def attempt(size):
        alive.add(trial := Trial(size, 100 / size))
        return trial

    trials = smallest(attempt, 0.01, 10**6)
    gc.collect()
    assert len(trials) > 3 and list(alive) == [trials[-1]]


@pytest.mark.parametrize("partition", ["energy", "kmeans", "optimal"])
def test_a_tolerance_holds_with_any_partitioner_after_one_eigen_step(partition, monkeypatch):
    calls, find_modes = [], eigen.find_modes
    monkeypatch.setattr(eigen, "find_modes", lambda *given: calls.append(1) or find_modes(*given))
    links = random_graph(300, 4)
    labels = cg.coarsen(
        links, tolerance=0.05, partition=partition, geometry={"method": "eigen", "count": 3}
    ).labels
    assert shifts(links, 3, labels).max() <= 0.05 and labels.max() < 250
    assert len(calls) == 1


def test_a_tolerance_finds_nearly_the_least_size_of_a_scan():
    links, options = (
        grid(13, 9),
        {"geometry": {"method": "eigen", "count": 4}, "constraints": {"max_share": 1}},
    )
    found = cg.coarsen(links, tolerance=0.3, **options).labels.max() + 1
    for size in range(5, math.ceil(found / 1.1)):
        assert shifts(links, 4, cg.coarsen(links, size=size, **options).labels).max() > 0.3


@needs_data
@pytest.mark.parametrize("name", ["karate.mtx", "bcspwr10.mtx"])
def test_a_tolerance_holds_on_real_graphs(name):
    import scipy.io

    file = DATA / "undirected" / name
    assert (
        shifts(scipy.io.mmread(file), 10, cg.coarsen(file, tolerance=0.01, partition="energy").labels).max()
        <= 0.01
    )


def suggestions(structure, graph):
    system = structure.build(graph)
    found = suggested_sizes(eigen.Eigen(count=10).modes(system, 0), system)
    assert all(0 < each["size"] < graph.size for each in found)
    return {each["size"]: each["reason"] for each in found}


def test_a_gap_in_the_spectrum_is_suggested():
    links = planted(600, 12_000, 5, inside=0.97, directed=False)[0]
    assert "gap" in suggestions(Laplacian(), Graph(links, np.arange(600)))[5]
    wells = Graph(sp.csr_array(chains.four_wells(16)), np.arange(256), "transitions", True)
    assert "gap" in suggestions(Stochastic(), wells)[4]


def test_components_are_suggested():
    links = sp.block_diag([cycle(30), cycle(20), cycle(9)], "csr")
    assert "do not mix" in suggestions(Laplacian(), Graph(links, np.arange(59)))[3]


def test_a_suggested_size_leaves_the_modes_room_beside_small_components():
    links = sp.block_diag(
        [planted(300, 6000, 3, inside=0.99, directed=False)[0], *[cycle(3) * 99] * 80], "csr"
    )
    found = suggestions(Laplacian(), Graph(links, np.arange(540)))
    assert "gap" in found[5] and 81 not in found
    assert cg.coarsen(links, size=5, geometry={"count": 2}).report["error"] < 0.1


def test_every_level_has_an_error_under_the_default_count():
    result = cg.coarsen(random_graph(400), size=[10, 50, 200])
    errors = [point["error"] for point in result.report["curve"]]
    assert result.config["geometry"]["count"] == 9 and errors == sorted(errors, reverse=True)
