"""Networks for the tests and benchmarks of flows and outbreaks, and scorers that share no code with them."""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.integrate import solve_ivp
from scipy.sparse.csgraph import connected_components, laplacian
from scipy.sparse.linalg import splu
from scipy.spatial import Delaunay

from tests.graphs import DATA, from_edges, grid

GRIDS = "case1354pegase", "case2869pegase", "GBnetwork", "case3120sp"


def real_grid(name):
    """The file of a grid's lines, and the matrix of its susceptances."""
    tails, heads, weights = pd.read_csv(file := DATA / "grids" / f"{name}.csv.gz").to_numpy().T
    return file, from_edges(int(max(tails.max(), heads.max())) + 1, tails, heads, weights)


def reweighted(links, decades, seed=0):
    lines = sp.triu(links, 1).tocoo()
    weights = 10 ** (decades * np.random.default_rng(seed).random(lines.nnz))
    return from_edges(links.shape[0], lines.row, lines.col, weights)


def power_grid(buses, seed=0):
    """A planar network with 1.4 lines for each bus, whose short lines are the strong ones."""
    rng = np.random.default_rng(seed)
    places = rng.random((buses, 2))
    starts, heads = Delaunay(places).vertex_neighbor_vertices
    tails = np.repeat(np.arange(buses), np.diff(starts))
    lengths = np.linalg.norm(places[tails] - places[heads], axis=1) * buses**0.5
    candidates = sp.triu(sp.csr_array((lengths, (tails, heads)))).tocsr()
    extra = candidates.copy()
    extra.data *= (rng.random(extra.nnz) < 0.21) & (extra.data < 3)
    lines = sp.csgraph.minimum_spanning_tree(candidates).maximum(extra).tocoo()
    return from_edges(buses, lines.row, lines.col, rng.lognormal(0, 0.7, lines.nnz) / (lines.data + 0.05))


def poisson(conductivities):
    """The finite-volume matrix of a square of cells whose edge is held at 0."""
    own, lines = conductivities.ravel(), sp.triu(grid(*conductivities.shape)).tocoo()
    links = from_edges(len(own), lines.row, lines.col, 2 / (1 / own[lines.row] + 1 / own[lines.col]))
    walls = 4 - grid(*conductivities.shape).sum(axis=1)
    return sp.csr_array(laplacian(links) + sp.diags_array(walls * own))


def stiffness_of(result):
    return result.masses[:, None] * result.matrix.toarray()


def in_node_order(result):
    return result.labels[np.argsort(result.nodes)]


def members_of(labels):
    return sp.csr_array((np.ones(len(labels)), (np.arange(len(labels)), labels)))


def count_pieces(links, labels):
    tails, heads = links.nonzero()
    inside = labels[tails] == labels[heads]
    return connected_components(from_edges(len(labels), tails[inside], heads[inside]))[0]


def summed_stiffness(links, labels):
    members = members_of(labels)
    return (members.T @ laplacian(abs(links)) @ members).toarray()


def steady_errors(links, labels, small, currents=None):
    """The relative errors of the flows across borders and of the potentials, on a connected network.

    The `currents` (n, s) are by default those with which each group in turn feeds all groups alike.
    """
    members, sizes = members_of(labels), np.bincount(labels)
    size = len(sizes)
    if currents is None:
        currents = members @ ((np.eye(size) - 1 / size) / sizes[:, None])
    angles = np.zeros(currents.shape)
    angles[1:] = splu(sp.csc_array(laplacian(links).tocsr()[1:, 1:])).solve(currents[1:])
    lines = links.tocoo()
    cut = labels[lines.row] < labels[lines.col]
    tails, heads = lines.row[cut], lines.col[cut]
    pairs, borders = np.unique(labels[tails] * size + labels[heads], return_inverse=True)
    true_flows = members_of(borders).T @ (lines.data[cut, None] * (angles[tails] - angles[heads]))
    true_angles = members.T @ (angles - angles.mean(axis=0)) / sizes[:, None]

    found = np.linalg.pinv(small, hermitian=True) @ (members.T @ currents)
    found -= sizes @ found / sizes.sum()
    first, second = pairs // size, pairs % size
    flows = -small[first, second][:, None] * (found[first] - found[second])
    roots = np.sqrt(sizes)[:, None]
    return _relative(flows, true_flows), _relative(roots * found, roots * true_angles)


def prevalence(exposure, rate, start, shares, times):
    """The share that is infected at the `times`, by the SIR equations as textbooks write them."""
    count = len(start)

    def change(time, state):
        susceptible, infected = state[:count], state[count:]
        new = rate * susceptible * (exposure @ infected)
        return np.r_[-new, new - infected]

    course = solve_ivp(change, (0, times[-1]), np.r_[1 - start, start], t_eval=times, rtol=1e-5, atol=1e-9)
    return shares @ course.y[count:]


def curve_error(contacts, result, rate, start):
    """The area between the curves of the nodes and of the groups, over that under the first."""
    sizes, times = np.bincount(result.labels), np.linspace(0, 40, 201)
    exposure = (sizes[:, None] * result.matrix.toarray()).T / sizes[:, None]
    full = prevalence(contacts.T.tocsr(), rate, start, np.ones(len(start)), times)
    small = prevalence(exposure, rate, np.bincount(result.labels, start) / sizes, sizes, times)
    return np.abs(small - full).sum() / full.sum()


def _relative(found, true):
    return np.linalg.norm(found - true) / np.linalg.norm(true)
