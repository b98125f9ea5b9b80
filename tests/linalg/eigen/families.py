"""Families of valid matrices on which eigensolvers go wrong, each with an independent reference.

A family takes a generator and a size, and gives a `Case`. The references are closed forms, LAPACK on a form
that is known to be well conditioned, or the signs of pivots in decimal arithmetic of several hundred digits.
"""

from dataclasses import dataclass, field
from decimal import Decimal, localcontext

import numpy as np
import scipy.linalg as la
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.spatial import ConvexHull, KDTree
from scipy.stats import binom

FAMILIES = {}


@dataclass
class Case:
    matrix: object
    structure: str
    values: np.ndarray | None = None
    """All the non-trivial eigenvalues. Without them, `links` and `masses` are the reference."""
    links: object = None
    masses: np.ndarray | None = None
    load: dict = field(default_factory=dict)


def family(function):
    FAMILIES[function.__name__] = function
    return function


def rates_below(links, masses, limit):
    """How many non-zero rates of a symmetric Laplacian lie below `limit`, by Sylvester's law of inertia."""
    links = sp.coo_array(links)
    sizes = np.log10(np.abs(np.r_[links.data[links.data != 0], limit]))
    with localcontext(prec=int(np.ptp(sizes) + np.ptp(np.log10(masses))) + 40):
        rows = {node: {node: -Decimal(limit) * Decimal(mass)} for node, mass in enumerate(masses.tolist())}
        for i, j, weight in zip(links.row.tolist(), links.col.tolist(), links.data.tolist(), strict=True):
            if i != j and weight:
                rows[i][j] = -Decimal(weight)
                rows[i][i] += Decimal(weight)
        negative = 0
        while rows:
            row = rows.pop(node := min(rows, key=lambda each: len(rows[each])))
            pivot = row.pop(node)
            negative += pivot < 0
            for i in row:
                share = rows[i].pop(node) / pivot
                for j, entry in row.items():
                    rows[i][j] = rows[i].get(j, 0) - share * entry
    return negative - connected_components(links != 0)[0]


def walk(links):
    links = sp.csr_array(links)
    links.data = links.data / np.repeat(links.sum(axis=1), np.diff(links.indptr))
    return links


def without(values, trivial, count=1):
    return np.delete(values, np.argsort(abs(values - trivial))[:count])


def dense_chain(chain, closed=1):
    return Case(chain, "stochastic", without(la.eigvals(chain.toarray()), 1, closed))


def arcs(rng, n, degree=3):
    """A strongly connected random digraph."""
    nodes = np.arange(n)
    ends = np.r_[np.repeat(nodes, degree), nodes], np.r_[rng.integers(n, size=degree * n), (nodes + 1) % n]
    return sp.csr_array((rng.random(len(ends[0])) + 0.1, ends), (n, n))


def coupled_blocks(rng, size, couplings):
    """The walk on a ring of random digraphs, each with one arc into the next."""
    links, firsts = sp.block_diag([arcs(rng, size) for _ in couplings]), size * np.arange(len(couplings))
    return walk(links + sp.csr_array((couplings, (firsts, np.roll(firsts, -1) + 1)), links.shape))


def band(n, steps):
    return sp.diags_array(list(steps.values()), offsets=list(steps), shape=(n, n)).tolil()


def circulant(n, steps):
    nodes = np.arange(n)
    matrix = sum(sp.csr_array((np.full(n, p), (nodes, (nodes + k) % n))) for k, p in steps.items())
    return matrix, sum(p * np.exp(2j * np.pi * k * nodes / n) for k, p in steps.items())


def cosines(n):
    return np.cos(np.pi * np.arange(1, n + 1) / (n + 1))


def tree(rng, n, weights):
    links = sp.csr_array((weights, (np.arange(1, n), rng.integers(np.arange(1, n)))), (n, n))
    return links + links.T


def neighbours(rng, n):
    """Gaussian weights on the nearest neighbours of heavy-tailed points."""
    points = rng.standard_t(rng.uniform(2, 5), (n, 2))
    distance, near = (each[:, 1:].ravel() for each in KDTree(points).query(points, 5))
    weights = np.exp(-np.minimum((distance / np.median(distance)) ** 2 / 2, 600))
    links = sp.csr_array((weights, (np.repeat(np.arange(n), 4), near)), (n, n))
    return links.maximum(links.T)


def graph(links):
    return Case(links, "laplacian", None, links, np.ones(links.shape[0]))


@family
def gamblers_ruin(rng, n):
    up = rng.uniform(0.02, 0.49)
    chain = band(n, {-1: 1 - up, 1: up})
    chain[0, :2], chain[-1, -2:] = [1, 0], [0, 1]
    return Case(chain.tocsr(), "stochastic", 2 * np.sqrt(up * (1 - up)) * cosines(n - 2))


@family
def queue(rng, n):
    up, down = 10 ** rng.uniform(-3, 0), 1.0
    rates = band(n, {-1: down, 1: up}).tocsr()
    values = 2 * np.sqrt(up * down) * cosines(n - 1) - up - down
    return Case(rates - sp.diags_array(rates.sum(axis=1)), "generator", values)


@family
def batch_queue(rng, n):
    up, down = rng.uniform(0.01, 0.2), rng.uniform(0.5, 0.7)
    chain = band(n, {-1: down, 2: up}).toarray()
    chain[0] *= (recurrent := rng.integers(2))
    chain += np.diag(1 - chain.sum(axis=1))
    steps = np.subtract.outer(np.arange(n), np.arange(n)).clip(-2, 2)
    balanced = chain * (down / up / 2) ** (-steps / 3)
    values = without(la.eigvals(balanced), 1) if recurrent else la.eigvals(balanced[1:, 1:])
    return Case(sp.csr_array(chain), "stochastic", values)


@family
def convection_in_a_pipe(rng, n):
    peclet = rng.uniform(0.05, 0.95)
    matrix = band(n, {-1: 1 + peclet, 0: -2.0, 1: 1 - peclet}).tocsr()
    return Case(matrix, "matrix", 2 * np.sqrt(1 - peclet**2) * cosines(n) - 2)


@family
def convection_in_a_channel(rng, n):
    """Along the channel the Péclet number may be over 1, which makes the eigenvalues complex."""
    sides, peclets = (n // 3, 3), (rng.choice([0.7, 1.5]), rng.uniform(0, 0.9))
    parts = [band(m, {-1: 1 + p, 0: -2.0, 1: 1 - p}) for m, p in zip(sides, peclets, strict=True)]
    values = [2 * np.sqrt(1 - p**2 + 0j) * cosines(m) - 2 for m, p in zip(sides, peclets, strict=True)]
    return Case(sp.kronsum(*parts, "csr"), "matrix", np.add.outer(*values).ravel())


@family
def one_way_ring(rng, n):
    stay = rng.choice([0, 0.3])
    chain, values = circulant(n, {0: stay, 1: 1 - stay})
    return Case(chain, "stochastic", values[1:], load={"kind": "transitions"})


@family
def ring_with_long_steps(rng, n):
    steps = dict(
        zip(rng.choice(np.arange(2, 7), 2, False).tolist() + [1], rng.dirichlet([1] * 3), strict=True)
    )
    chain, values = circulant(n, steps)
    return Case(chain, "stochastic", values[1:])


@family
def complex_circulant(rng, n):
    matrix, values = circulant(n, {k: complex(*rng.normal(size=2)) for k in (-1, 0, 1, 3)})
    return Case(matrix, "matrix", values)


@family
def directed_walk(rng, n):
    return dense_chain(walk(arcs(rng, n)))


@family
def nearly_deterministic_walk(rng, n):
    links = arcs(rng, n)
    links.data = 10 ** rng.uniform(-5, 5, links.nnz)
    return dense_chain(walk(links))


@family
def periodic_walk(rng, n):
    period = int(rng.integers(2, 5))
    turn = np.roll(np.eye(period), 1, axis=1)
    size = max(n // period, 3)
    blocks = [[arcs(rng, size) + sp.eye_array(size) if each else None for each in row] for row in turn]
    return dense_chain(walk(sp.block_array(blocks)))


@family
def weakly_coupled_blocks(rng, n):
    return dense_chain(coupled_blocks(rng, n // 3 + 1, [10 ** rng.uniform(-14, -2) for _ in range(3)]))


@family
def absorbing_walk(rng, n):
    links = arcs(rng, n).tolil()
    links[:2] = np.eye(2, n)
    return dense_chain(walk(links), closed=2)


@family
def autoregression(rng, n):
    """Rouwenhorst's chain, whose eigenvalues are the powers of the persistence."""
    n, stay = min(n, 90), rng.uniform(0.8, 0.995)
    rows = [
        (binom.pmf(range(i + 1), i, stay), binom.pmf(range(n - i), n - 1 - i, 1 - stay)) for i in range(n)
    ]
    return Case(
        np.array([np.convolve(*row) for row in rows]), "stochastic", (2 * stay - 1) ** np.arange(1, n)
    )


@family
def acyclic_chain(rng, n):
    links = sp.triu(arcs(rng, n), 1) + sp.diags_array(rng.uniform(0.1, 3, n))
    chain = walk(links)
    return Case(chain, "stochastic", chain.diagonal()[:-1])


@family
def acyclic_matrix(rng, n):
    matrix = sp.csr_array(sp.triu(arcs(rng, n), 1) + sp.diags_array(rng.normal(size=n)))
    return Case(matrix, "matrix", matrix.diagonal())


@family
def directed_laplacian(rng, n):
    links = arcs(rng, n)
    return Case(links, "laplacian", without(la.eigvals(np.diag(links.sum(axis=1)) - links.toarray()), 0))


@family
def signed_matrix(rng, n):
    matrix = arcs(rng, n)
    matrix.data = rng.normal(size=matrix.nnz)
    matrix = matrix + matrix.T * rng.integers(2)
    return Case(matrix, "matrix", la.eigvals(matrix.toarray()))


@family
def complex_matrix(rng, n):
    matrix = arcs(rng, n).astype(complex)
    matrix.data *= np.exp(2j * np.pi * rng.random(matrix.nnz))
    matrix = matrix + matrix.conj().T * rng.integers(2)
    return Case(matrix, "matrix", la.eigvals(matrix.toarray()))


@family
def badly_scaled_matrix(rng, n):
    matrix, scale = arcs(rng, n), 10 ** rng.uniform(-30, 30, n)
    scaled = sp.csr_array(sp.diags_array(scale) @ matrix @ sp.diags_array(1 / scale))
    return Case(scaled, "matrix", la.eigvals(matrix.toarray()), load={"kind": "matrix"})


@family
def stiffness_with_masses(rng, n):
    matrix, masses = -band(n, {-1: -1.0, 0: 2.0, 1: -1.0}).tocsr(), 10 ** rng.uniform(-1, 1, n)
    values = la.eigvalsh(matrix.toarray(), np.diag(masses))
    return Case(matrix, "matrix", values, load={"nodes": {"mass": masses}})


@family
def cotangent_laplacian(rng, n):
    points = rng.normal(size=(n, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    faces, links = ConvexHull(points).simplices, np.zeros((n, n))
    points *= [1.6, 1, 0.8]
    for turn in range(3):
        i, j, apex = np.roll(faces, turn, axis=1).T
        a, b = points[i] - points[apex], points[j] - points[apex]
        np.add.at(links, (i, j), (a * b).sum(axis=1) / np.linalg.norm(np.cross(a, b), axis=1) / 2)
    matrix = np.diag((links + links.T).sum(axis=1)) - links - links.T
    return Case(sp.csr_array(matrix), "laplacian", la.eigvalsh(matrix)[1:])


@family
def tree_over_200_decades(rng, n):
    return graph(tree(rng, n, 10 ** rng.uniform(-rng.uniform(0, 200), 0, n - 1)))


@family
def walk_on_a_tree(rng, n):
    return dense_chain(walk(tree(rng, n, rng.uniform(0.1, 1, n - 1))))


@family
def gaussian_kernel(rng, n):
    points = rng.normal(size=(min(n, 24), 2))
    points[:3] *= rng.uniform(3, 12, (3, 1))
    return graph(np.exp(-((points[:, None] - points) ** 2).sum(axis=2)))


@family
def gaussian_neighbours(rng, n):
    return graph(neighbours(rng, n))


@family
def walk_on_gaussian_neighbours(rng, n):
    links = neighbours(rng, n)
    links = links + sp.diags_array(links.sum(axis=1))  # lazy, so that the slow modes lead
    return Case(walk(links), "stochastic", None, links, links.sum(axis=1))


@family
def several_components(rng, n):
    links = sp.block_diag(
        [tree(rng, m, rng.uniform(0.5, 2, m - 1)) for m in (n, *rng.integers(2, 6, 4))], "csr"
    )
    return graph(links)
