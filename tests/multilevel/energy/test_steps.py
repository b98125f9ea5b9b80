"""Each step of energy merging against dense algebra."""

from itertools import combinations

import numpy as np
import pytest

from coarsegrain.core.data import Graph
from coarsegrain.multilevel.energy import polish
from coarsegrain.multilevel.energy.exact import exact_merges
from coarsegrain.multilevel.energy.hierarchy import joined
from coarsegrain.multilevel.energy.level import contracted, relax
from coarsegrain.multilevel.energy.polish import polished, settled
from coarsegrain.multilevel.energy.rounds import APART, merges, proposals, spatial_order
from coarsegrain.multilevel.energy.start import finest_level
from coarsegrain.stages.geometry.eigen import Eigen
from coarsegrain.stages.structure.graphs import Laplacian
from tests.graphs import grid, random_graph
from tests.spectra import between_groups, groups_are_connected, shifts


def level_of(links, count=3):
    system = Laplacian().build(Graph(links, np.arange(links.shape[0])))
    modes = Eigen(count=count).modes(system, 0)
    return finest_level(system.pencil, modes, slice(None), np.zeros(links.shape[0], np.int32))


def dense_energy(level, labels):
    members = np.eye(labels.max() + 1)[labels]
    loads = members.T @ level.loads
    return np.trace(np.linalg.inv(loads.T @ np.linalg.solve(members.T @ level.stiffness() @ members, loads)))


def random_labels(n, size):
    return np.random.default_rng(0).permutation(n).astype(np.int32) % size


def test_contraction_sums_links_and_loads():
    level, labels = level_of(random_graph(60)), random_labels(60, 13)
    coarse, members = contracted(level, labels), np.eye(13)[labels]
    assert np.allclose(coarse.stiffness(), members.T @ level.stiffness() @ members, atol=1e-5)
    assert np.allclose(coarse.loads, members.T @ level.loads, atol=1e-6)
    assert coarse.counts.tolist() == np.bincount(labels).tolist()


def test_relaxation_reaches_the_least_energy_from_above():
    level, labels = level_of(random_graph(60)), random_labels(60, 30)
    coarse, least = contracted(level, labels), dense_energy(level, labels)
    relax(coarse, 0)
    assert coarse.energy > 1.001 * least
    for _ in range(30):
        relax(coarse, 2)
    assert coarse.energy == pytest.approx(least, rel=1e-4)


@pytest.mark.parametrize("size", [4, 10, 40])
def test_the_excess_energy_bounds_the_sum_of_shifts(size):
    links, labels = random_graph(60), random_labels(60, size)
    assert shifts(links, 3, labels).sum() <= 1.02 * (settled(level_of(links), labels).energy - 3)


def test_each_exact_merge_is_the_cheapest_of_all():
    level = level_of(random_graph(14), 2)
    made = exact_merges(level, 14, np.array([13]), False)
    assert len(made) == 11
    for step in range(11):
        labels = joined(14, made[:step])
        options = [
            dense_energy(level, np.unique(np.where(labels == b, a, labels), return_inverse=True)[1])
            for a, b in combinations(range(14 - step), 2)
        ]
        assert dense_energy(level, joined(14, made[: step + 1])) == pytest.approx(min(options), rel=1e-4)


def test_proposals_with_a_full_window_are_the_cheapest_ahead():
    level = level_of(random_graph(40))
    weights, degrees = level.links.toarray().astype(float), level.degrees
    gaps = ((level.field[:, None] - level.field) ** 2).sum(axis=2)
    held = (np.outer(degrees, degrees) - weights**2) / (degrees[:, None] + degrees - 2 * weights)
    costs = gaps * (weights + APART * (held - weights))
    costs[np.tri(40, dtype=bool) & (weights == 0)] = np.inf
    partners, found, _ = proposals(level, np.arange(40, dtype=np.int32), 40, 40)
    assert partners.tolist() == costs.argmin(axis=1).tolist()
    assert np.allclose(found, costs.min(axis=1), rtol=1e-4)


def test_merges_keep_to_the_cap_and_the_room():
    level = level_of(random_graph(200))
    proposed = proposals(level, np.arange(200, dtype=np.int32), 8, 3)
    assert np.bincount(joined(200, merges(level, proposed, 1.0, 3, np.array([200])))).max() == 3
    assert len(merges(level, proposed, 1.0, 3, np.array([7]))) == 7


def test_spatial_order_puts_near_points_together_within_keys():
    level, keys = level_of(grid(30, 23)), np.arange(690) % 2
    order = spatial_order(level, keys, np.random.default_rng(0))
    assert sorted(order) == list(range(690)) and (np.diff(keys[order]) >= 0).all()
    steps = [
        np.linalg.norm(np.diff(level.field[each], axis=0), axis=1)
        for each in (order, random_labels(690, 690))
    ]
    assert np.median(steps[0]) < np.median(steps[1]) / 5


@pytest.mark.parametrize("connected", [False, True])
def test_polishing_lowers_the_energy_and_keeps_the_rules(connected):
    links = grid(20, 15)
    level, labels = level_of(links), (np.arange(300) // 25).astype(np.int32)
    better, groups = polished(level, labels, settled(level, labels), 20, 30, connected)
    assert groups.energy == pytest.approx(dense_energy(level, better), rel=1e-4)
    assert groups.energy < 0.9 * dense_energy(level, labels)
    assert between_groups(links, better).shape == (12, 12) and np.bincount(better).min() > 0
    assert np.bincount(better).max() <= 30
    assert not connected or groups_are_connected(links, better)


def test_the_force_on_a_node_is_minus_half_the_gradient_of_the_lagrangian():
    level, labels, node = level_of(random_graph(60)), random_labels(60, 8), 5
    groups = settled(level, labels)
    field, stiffness = groups.field[labels].astype(float), level.stiffness()

    def lagrangian(shift):
        moved = field.copy()
        moved[node] += shift
        return np.trace(moved.T @ stiffness @ moved) - 2 * np.trace(groups.gram @ level.loads.T @ moved)

    expected = [-(lagrangian(step) - lagrangian(-step)) / 4e-4 for step in 1e-4 * np.eye(3)]
    nodes, moving = polish._Nodes.of(level), polish._Groups.of(groups)
    ties, candidates, force = np.zeros(8), np.zeros(9, np.int32), np.zeros(3)
    found = polish._list_candidates.py_func(nodes, labels, node, True, ties, candidates)
    polish._find_force.py_func(nodes, moving, node, labels[node], ties, candidates, found, force)
    assert force == pytest.approx(expected, rel=1e-3, abs=1e-6)
