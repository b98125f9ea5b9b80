"""The small network's solves, and the gradient of each aim."""

import numpy as np
import pytest
import scipy.linalg as la
import scipy.sparse as sp

from coarsegrain.calibration.aims import Potentials
from coarsegrain.calibration.fit import least_squares, total_misfit
from coarsegrain.calibration.flows import flow_aim, group_loads
from coarsegrain.calibration.loads import GroupedNetwork, terminal_resistances
from coarsegrain.calibration.network import Network
from coarsegrain.calibration.rates import with_rates
from tests.graphs import grid, path, random_graph
from tests.networks import reweighted


def network_of(links, grounded, seed=0):
    """With the second half of the groups a component of its own, which never has a ground."""
    rng, size = np.random.default_rng(seed), links.shape[0]
    ground = np.r_[rng.random(size) * (np.arange(size) % 3 == 0), np.zeros(size)] if grounded else None
    return Network.of(sp.block_diag([links, links], "csr"), rng.uniform(0.5, 2, 2 * size), ground)


@pytest.mark.parametrize("shift", [0, 0.1])
@pytest.mark.parametrize("grounded", [False, True])
@pytest.mark.parametrize("links", [random_graph(12), grid(13, 11)], ids=["dense", "sparse"])
@pytest.mark.parametrize("first_weight", [1, -0.05])
def test_solves_match_a_pseudoinverse(links, grounded, shift, first_weight):
    network = network_of(links, grounded)
    weights = np.r_[first_weight, network.summed[1:]]
    currents = np.random.default_rng(1).standard_normal((network.size, 3))
    roots, incidence = np.sqrt(network.masses)[:, None], network.incidence.toarray()
    stiffness = incidence.T @ (weights[:, None] * incidence) + np.diag(shift * network.masses)
    inverse = np.linalg.pinv(stiffness / roots / roots.T, 1e-11, hermitian=True) / roots / roots.T
    assert network.solver(weights, shift)(currents) == pytest.approx(inverse @ currents, abs=1e-8)


def aims_for(grounded):
    nodes = network_of(reweighted(grid(6, 5), 1), grounded)
    labels = np.r_[0:3, 3 + np.arange(27) // 4, 10, 11, 12 + np.arange(28) // 5]
    full = GroupedNetwork(nodes.pencil(nodes.summed), labels)
    rates, vectors = la.eigh(full.pencil.matrix.toarray(), np.diag(nodes.masses))
    loads = group_loads(full, 5, np.random.default_rng(0))
    return full.quotient, {
        "modes": Potentials.of_modes(full.masses, rates[2:5], full.means @ vectors[:, 2:5], np.zeros(3)),
        "flows": flow_aim(full.steady_states(full.means.T, loads), full.masses),
        "resistances": terminal_resistances(full, np.array([0, 1, 2, 30, 31]), 0),
    }


@pytest.mark.parametrize("grounded", [False, True])
@pytest.mark.parametrize("names", [["modes"], ["flows"], ["resistances"], ["modes", "flows", "resistances"]])
def test_the_gradient_matches_finite_differences(names, grounded):
    network, aims = aims_for(grounded)
    aims, weights = [aims[name] for name in names], 0.6 * network.summed
    gradient = total_misfit(network, aims, weights)[1]
    steps = 1e-5 * np.diag(weights)
    changes = [
        total_misfit(network, aims, weights + step)[0] - total_misfit(network, aims, weights - step)[0]
        for step in steps
    ]
    assert gradient == pytest.approx(changes / (2 * steps.diagonal()), abs=1e-5 * np.abs(gradient).max())


def test_weights_that_are_kept_do_not_move():
    network, aims = aims_for(grounded=True)
    kept = np.full(len(network.summed), np.nan)
    kept[[0, 5]] = 2.5, -0.01
    weights = least_squares(network, [aims["flows"]], 20, kept)
    assert weights[[0, 5]].tolist() == [2.5, -0.01] and np.delete(weights, 5).min() > 0


def test_newton_steps_reach_rates_that_other_weights_have():
    network = Network.of(path(30), np.ones(30), np.eye(30)[0])
    wanted = network.summed * np.random.default_rng(0).uniform(0.5, 2, 30)
    rates, shapes = la.eigh(network.stiffness(wanted).toarray(), subset_by_index=(0, 3))
    weights = with_rates(network, network.summed, rates, shapes, 0)
    assert la.eigvalsh(network.stiffness(weights).toarray())[:4] == pytest.approx(rates, rel=1e-3)
