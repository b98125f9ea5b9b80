import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

import coarsegrain as cg
from coarsegrain._util.errors import InputError
from coarsegrain.io import Load, load
from coarsegrain.stages.partition.energy_levels import Coarsener
from tests import chains
from tests.graphs import DATA, cycle, from_edges, grid, needs_data, path, planted, random_graph, star
from tests.spectra import groups_are_connected, loukas_cells, shifts, slowest

CONNECTED = {"method": "energy", "connected": True}
NO_CAP = {"max_share": 1}


def coarsen(data, **settings):
    return cg.coarsen(data, **({"partition": "energy"} | settings))


@pytest.fixture
def without_rivals(monkeypatch):
    """At small sizes `energy` also runs the methods that these tests compare it with."""
    monkeypatch.setattr(Coarsener, "_rivals", lambda *_: {})


def eigen(count):
    return {"method": "eigen", "count": count}


def notes(result):
    return " ".join(result.report["notes"])


def with_tails(core=1500, tails=4, length=12):
    """An expander with dangling paths, on which its slowest modes sit."""
    n = core + tails * length
    ends = np.arange(core, n)
    starts = np.where((ends - core) % length, ends - 1, ends - core)
    return sp.block_diag([random_graph(core, 8), sp.csr_array((n - core, n - core))], "csr") + from_edges(
        n, starts, ends
    )


@needs_data
@pytest.mark.parametrize(("partition", "median", "twice"), [("energy", 3.2, 20), (CONNECTED, 1.5, 12)])
def test_it_beats_every_cell_of_loukas(partition, median, twice):
    ratios = []
    for file, k, size, best in loukas_cells():
        labels = coarsen(file, size=size, geometry=eigen(k - 1), partition=partition).labels
        assert labels.max() + 1 == size
        ratios.append(best / max(shifts(scipy.io.mmread(file), k - 1, labels).sum() / k, 1e-12))
    assert min(ratios) > 1
    assert np.median(ratios) >= median
    assert np.count_nonzero(np.array(ratios) >= 2) >= twice


@needs_data
@pytest.mark.parametrize(
    "file",
    ["undirected/karate.mtx", "loukas/yeast.mtx", "chains/alanine_tProb.mtx", "chains/ktn9_generator.mtx"],
)
@pytest.mark.parametrize(("count", "size"), [(1, 2), (1, 12), (3, 4), (3, 5), (3, 17), (8, 9)])
def test_merging_alone_is_about_as_good_as_the_papers_methods(file, count, size, without_rivals):
    errors = {}
    for name in ("energy", "kmeans", "optimal"):
        result = coarsen(
            DATA / file,
            size=size,
            geometry=eigen(count),
            partition=name,
            constraints=NO_CAP,
            reduce="galerkin",
        )
        errors[name] = result.report["error"]
    assert errors["energy"] <= max(1e-4, 1.1 * min(errors.values()))


@needs_data
def test_a_mode_on_leaves_does_not_starve_the_others(without_rivals):
    arcs = load(Load(path=DATA / "directed" / "celegansneural.gml")).matrix
    own, rival = (
        coarsen(arcs + arcs.T, size=20, geometry=eigen(2), partition=name).report["error"]
        for name in ("energy", "optimal")
    )
    assert own <= 1.1 * rival


@pytest.mark.parametrize("connected", [False, True])
def test_a_stiff_chain_gives_each_well_a_group(connected):
    matrix = chains.four_wells(24, barrier=14.0)
    result = coarsen(
        matrix, size=4, partition={"method": "energy", "connected": connected}, reduce="galerkin"
    )
    assert len(set(result.labels.reshape(24, 24)[np.ix_([5, 18], [5, 18])].ravel())) == 4


def test_blocks_that_are_barely_coupled_are_separated():
    links = sp.block_diag([random_graph(300), random_graph(200, seed=1)], "csr") + from_edges(
        500, [0], [499], [1e-14]
    )
    assert coarsen(links, size=2).labels.tolist() == [0] * 300 + [1] * 200


def test_weights_over_many_decades_and_of_any_scale():
    links = path(2000, 10 ** np.random.default_rng(0).uniform(-6, 0, 1999))
    # The weakest fifth of the edges holds all but 10 ** -1.2 = 6.3% of the resistance.
    for scale in (1e-30, 1.0, 1e30):
        labels = coarsen(scale * links, size=400, geometry=eigen(3)).labels
        assert shifts(1e6 * links, 3, labels).max() < 0.063


@pytest.mark.parametrize("partition", ["energy", CONNECTED])
@pytest.mark.parametrize(("leaves", "groups"), [(60, 18), (600, 180)])
def test_a_star_meets_its_ratio(partition, leaves, groups):
    assert coarsen(star(leaves), ratio=0.3, partition=partition).labels.max() + 1 == groups


@given(st.integers(2, 500), st.floats(0.3, 3), st.floats(0, 1), st.booleans(), st.integers(0, 99))
def test_any_graph_meets_any_size(n, density, share, connected, seed):
    rng = np.random.default_rng(seed)
    edges = int(density * n) + 1
    links = from_edges(n, *rng.integers(n, size=(2, edges)), 10 ** rng.uniform(-2, 2, edges))
    size = max(1, round(share**2 * n))
    labels = coarsen(
        links, size=size, load={"kind": "graph"}, partition={"method": "energy", "connected": connected}
    ).labels
    assert labels.max() + 1 == size
    if connected and size >= connected_components(links)[0]:
        assert groups_are_connected(links, labels)


def test_twin_nodes_merge_for_free():
    links = sp.csr_array(sp.kron(random_graph(150), np.ones((3, 3))))
    assert np.abs(shifts(links, 5, coarsen(links, size=150, geometry=eigen(5)).labels)).max() < 1e-9


def test_left_modes_give_the_groups_of_right_ones():
    matrix = chains.four_wells(12)
    errors = [
        coarsen(matrix, size=30, partition="energy", geometry=eigen(3) | {"side": side}).report["error"]
        for side in ("left", "right")
    ]
    assert errors[0] == pytest.approx(errors[1], rel=0.05)


def test_the_top_of_the_spectrum_is_kept_as_well_as_by_kmeans():
    links, geometry = random_graph(300), {"method": "eigen", "ranks": [-1, -2]}
    errors = [
        coarsen(links, size=40, geometry=geometry, partition=name, constraints=NO_CAP).report["error"]
        for name in ("energy", "kmeans")
    ]
    assert errors[0] <= 1.05 * errors[1]


def test_no_group_swallows_the_graph():
    links = with_tails()
    capped, free = (coarsen(links, size=50, geometry=eigen(4), constraints=each) for each in ({}, NO_CAP))
    assert np.bincount(capped.labels).max() <= 0.2 * 1548 < 0.8 * 1548 < np.bincount(free.labels).max()
    assert capped.report["error"] < 0.02


def test_a_tolerance_has_no_cap():
    assert np.bincount(coarsen(with_tails(), tolerance=0.1, geometry=eigen(4)).labels).max() > 0.8 * 1548


@pytest.mark.parametrize(("size", "share"), [(10, 0.1), (12, 0.1), (300, 0.004), (500, 0.002)])
def test_a_tight_cap_holds(size, share):
    labels = coarsen(grid(40, 25), size=size, constraints={"max_share": share}).labels
    assert labels.max() + 1 == size and np.bincount(labels).max() <= share * 1000


def test_a_cap_that_the_size_cannot_meet_names_the_least_size():
    with pytest.raises(InputError, match="at least 20"):
        coarsen(cycle(100), size=10, constraints={"max_share": 0.05})


def test_the_cap_yields_to_connected_groups():
    result = coarsen(star(600), size=50, partition=CONNECTED)
    assert groups_are_connected(star(600), result.labels)
    assert "cap" in notes(result)


@pytest.mark.parametrize("partition", ["energy", CONNECTED])
def test_levels_are_nested_and_lose_accuracy_in_order(partition):
    links, sizes = grid(40, 31), [600, 120, 30, 6]
    result = coarsen(links, size=sizes, geometry=eigen(5), partition=partition)
    levels = [result.at(size).labels for size in sizes]
    for finer, coarser, size in zip(levels, levels[1:], sizes, strict=False):
        assert len(set(zip(finer, coarser, strict=True))) == size
        assert (slowest(links, 5, finer) < slowest(links, 5, coarser)).all()
    assert [labels.max() + 1 for labels in levels] == sizes


def test_levels_stay_nested_when_components_begin_to_share_a_group():
    links = sp.block_diag([grid(20, 17), cycle(3), cycle(4), cycle(5)], "csr")
    result = coarsen(links, size=[5, 60], geometry=eigen(3))
    finer, coarser = result.labels, result.at(5).labels
    assert (len(set(finer[340:])), len(set(coarser[340:]))) == (3, 1)
    assert len(set(zip(finer, coarser, strict=True))) == 60


def test_levels_that_cannot_nest_under_the_cap_say_so():
    result = coarsen(grid(12, 10), size=[6, 7], constraints={"max_share": 1 / 6})
    assert np.bincount(result.at(6).labels).tolist() == [20] * 6
    assert len(set(zip(result.labels, result.at(6).labels, strict=True))) > 7
    assert "nested" in notes(result.at(6))


def test_a_level_too_small_for_the_modes_says_how_to_measure_it():
    result = coarsen(grid(13, 9), size=[4, 40], geometry={"count": 8})
    assert "geometry.count" in notes(result.at(4))


@needs_data
def test_heavy_groups_in_single_precision():
    result = coarsen(DATA / "undirected" / "Email-Enron.txt.gz", size=50)
    assert result.labels.max() == 49 and result.report["error"] < 0.1


def test_the_result_does_not_depend_on_the_threads():
    links = planted(40_000, 200_000, 8, inside=0.95, directed=False)[0]
    results = [
        coarsen(links, size=300, geometry=eigen(2), backend={"method": "threads", "threads": count})
        for count in (1, 3)
    ]
    assert np.array_equal(results[0].labels, results[1].labels)
