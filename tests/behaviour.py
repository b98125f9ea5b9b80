"""How a reduced Laplacian behaves beside its graph, measured with SciPy and networkx alone."""

import numpy as np
import scipy.linalg
import scipy.linalg as la
import scipy.sparse as sp
import scipy.special
from scipy.sparse.csgraph import connected_components, laplacian
from scipy.sparse.linalg import eigsh

from coarsegrain.io import Load, load
from tests.graphs import DATA


def giant(name):
    """The largest component of a graph of the collection, without its self-loops."""
    links = load(Load(path=DATA / name)).matrix
    links = sp.csr_array(sp.triu(links, 1) + sp.tril(links, -1))
    parts = connected_components(links)[1]
    kept = parts == np.bincount(parts).argmax()
    return links[kept][:, kept]


def modes(stiffness, masses, count):
    """The slowest rates of a connected graph, and their vectors times √masses, which are orthonormal."""
    roots = sp.diags_array(np.asarray(masses, float) ** -0.5)
    standard = sp.csc_array(roots @ stiffness @ roots)
    if len(masses) <= 400:
        rates, vectors = la.eigh(standard.toarray())
    else:
        rates, vectors = eigsh(standard, count + 1, sigma=-1e-9, rng=0)
    order = np.argsort(rates)[1 : count + 1]
    return rates[order], vectors[:, order]


def graph_modes(links, count):
    return modes(laplacian(links), np.ones(links.shape[0]), count)


def compared(full, result):
    """For the graph's modes `full`: the shifts, the shares that averages lose, and the diffusion error."""
    (rates, vectors), masses = full, result.masses
    small_rates, small_vectors = modes(sp.diags_array(masses) @ result.matrix, masses, len(rates))
    seen = np.sqrt(masses)[:, None] * (result.L @ vectors)
    heat = (seen * np.exp(-rates / rates[0])) @ seen.T
    small_heat = (small_vectors * np.exp(-small_rates / rates[0])) @ small_vectors.T
    shifts = np.abs(small_rates / rates[: len(small_rates)] - 1)
    return shifts, 1 - (seen**2).sum(axis=0), la.norm(small_heat - heat) / la.norm(heat)


def resistances(stiffness, nodes):
    """The effective resistance between each pair of these nodes of a connected graph."""
    loads = np.zeros((stiffness.shape[0], len(nodes)))
    loads[nodes, np.arange(len(nodes))] = 1
    green = np.vstack(
        [np.zeros(len(nodes)), sp.linalg.splu(sp.csc_array(stiffness)[1:, 1:]).solve(loads[1:])]
    )[nodes]
    return (green.diagonal()[:, None] + green.diagonal() - 2 * green)[np.triu_indices(len(nodes), 1)]


def modularity(links, labels):
    import igraph

    edges = sp.triu(links).tocoo()
    return igraph.Graph(len(labels), np.c_[edges.row, edges.col]).modularity(labels.tolist(), edges.data)


def misplaced(links, labels, *stiffnesses):
    """For each small Laplacian, the share of all walkers that is in the wrong group at the worst time."""
    stiffness, sizes = sp.csr_array(sp.csgraph.laplacian(links)), np.bincount(labels)
    members = sp.csr_array((np.ones(len(labels)), (np.arange(len(labels)), labels)))
    times = 8 * len(labels) / (members.T @ stiffness @ members).trace() * np.geomspace(1 / 300, 1, 16)
    radius = stiffness.diagonal().max()  # the spectrum lies within this of itself
    centred = sp.csr_array(sp.eye_array(len(labels)) - stiffness / radius)

    joint, before, now = (
        np.zeros((16, len(sizes), len(sizes))),
        centred @ members.toarray(),
        members.toarray(),
    )
    for order in range(int(np.sqrt(16 * radius * times[-1])) + 10):
        weights = scipy.special.ive(order, radius * times) * (2 if order else 1)
        joint += weights[:, None, None] * (members.T @ now)
        before, now = now, 2 * (centred @ now) - before

    def worst(small):
        generator = -small.toarray() / sizes[:, None]
        predicted = np.array([sizes[:, None] * scipy.linalg.expm(time * generator) for time in times])
        return abs(predicted - joint).sum(axis=(1, 2)).max() / 2 / len(labels)

    return [worst(each) for each in stiffnesses]
