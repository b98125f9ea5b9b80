"""Seeded graphs of many families, and the verdict's figures by dense linear algebra."""

import networkx as nx
import numpy as np
import scipy.linalg as la
import scipy.sparse as sp
from threadpoolctl import threadpool_limits


def _spider(n, rng):
    legs = int(rng.integers(3, 8))
    return nx.Graph((max(k - legs + 1, 0), k + 1) for k in range(n - 1))


def _planted(n, rng):
    blocks = int(rng.integers(2, 7))
    members = max(n // blocks, 2)
    return nx.planted_partition_graph(blocks, members, min(8 / members, 1), 1 / n, seed=_seed(rng))


def _seed(rng):
    return int(rng.integers(1 << 30))


UNDIRECTED = {
    "path": lambda n, rng: nx.path_graph(n),
    "cycle": lambda n, rng: nx.cycle_graph(n),
    "grid": lambda n, rng: nx.grid_2d_graph(side := max(int(n**0.5) - 1, 2), n // side),
    "cube": lambda n, rng: nx.grid_graph([max(round(n ** (1 / 3)), 2)] * 3),
    "geometric": lambda n, rng: nx.random_geometric_graph(n, 1.7 / n**0.5, seed=_seed(rng)),
    "tree": lambda n, rng: nx.barabasi_albert_graph(n, 1, seed=_seed(rng)),
    "spider": _spider,
    "wheel": lambda n, rng: nx.wheel_graph(n),
    "star": lambda n, rng: nx.star_graph(n - 1),
    "barbell": lambda n, rng: nx.barbell_graph(n // 3, n // 3),
    "caves": lambda n, rng: nx.connected_caveman_graph(max(n // 6, 2), 6),
    "random": lambda n, rng: nx.gnm_random_graph(n, 2 * n, seed=_seed(rng)),
    "hubs": lambda n, rng: nx.powerlaw_cluster_graph(n, 2, 0.4, seed=_seed(rng)),
    "small world": lambda n, rng: nx.watts_strogatz_graph(n, 4, 0.1, seed=_seed(rng)),
    "planted": _planted,
    "pieces": lambda n, rng: nx.disjoint_union_all(
        [nx.wheel_graph(n // 2), nx.path_graph(n // 3), _spider(5, rng)]
    ),
}


def drawn(seed, most_nodes):
    """The family's name, the weights, and the keywords of a run."""
    rng = np.random.default_rng(seed)
    family = list(UNDIRECTED)[seed % len(UNDIRECTED)]
    graph = UNDIRECTED[family](int(np.exp(rng.uniform(np.log(9), np.log(most_nodes)))), rng)
    upper = sp.triu(nx.to_scipy_sparse_array(graph, dtype=float), 1).tocsr()
    upper.data = 10 ** (rng.choice([0, 0.5, 3]) * rng.random(upper.nnz) + rng.choice([0, 0, -9, 9]))
    links, nodes = sp.csr_array(upper + upper.T), upper.shape[0]
    is_directed = rng.random() < 0.2
    if is_directed:
        links.data *= rng.random(links.nnz) < 0.9
        links.eliminate_zeros()
    size = max(int(np.exp(rng.uniform(0, np.log(0.7 * nodes)))), 2)
    settings = {"size": size, "purpose": str(rng.choice(["diffusion", "communities"])), "seed": seed}
    return family, links, settings | {"load": {"directed": is_directed, "kind": "graph"}}


def laplacian(links):
    links = links.toarray()
    return np.diag(links.sum(axis=1)) - links


def diffusion_error(links, result):
    """‖H − H̃‖ / ‖H − H∞‖ at the slowest relaxation time."""
    rates, modes = la.eigh(laplacian(links))
    zero_modes = sp.csgraph.connected_components(links)[0]
    rates[:zero_modes] = 0
    time, roots = 1 / rates[zero_modes], np.sqrt(np.bincount(result.labels))
    seen = (np.eye(result.size)[result.labels] / roots).T @ modes
    full = seen * np.exp(-time * rates) @ seen.T
    small = roots[:, None] * la.expm(-time * result.matrix.toarray()) / roots
    signal = la.norm(full - seen[:, :zero_modes] @ seen[:, :zero_modes].T)
    return la.norm(full - small) / signal if signal > 2e-5 else 1.0


def misplaced(full, small, masses, labels, times):
    """The worst total variation between the joint laws of the groups at 0 and at t, for two Laplacians."""
    groups = np.eye(len(small))[labels]
    starts = groups.T * masses / masses.sum()
    with threadpool_limits(1):  # on such small matrices, BLAS's threads only wait for each other
        return max(
            abs(
                starts @ la.expm(-t * full) @ groups - starts.sum(axis=1)[:, None] * la.expm(-t * small)
            ).sum()
            / 2
            for t in times
        )


def misplaced_walkers(links, result):
    stiffness, groups = laplacian(links), np.eye(result.size)[result.labels]
    leaving = (groups.T @ links @ groups * (1 - np.eye(result.size))).sum()
    if not leaving:
        return 0.0
    times = 8 * len(stiffness) / leaving * np.geomspace(1 / 300, 1, 16)
    return misplaced(stiffness, result.matrix.toarray(), np.ones(len(stiffness)), result.labels, times)


def misplaced_on_a_map(links, result):
    def walk(weights):
        totals = weights.sum(axis=1)
        return laplacian(weights) / np.where(totals > 0, totals, 1)[:, None]

    strengths, both_ways = links.sum(axis=1), links + links.T
    slowest = la.eigvalsh(laplacian(both_ways))[sp.csgraph.connected_components(both_ways)[0]]
    times = 2 * strengths.mean() / slowest * np.geomspace(1 / 4, 2, 7)
    masses = np.where(strengths > 0, strengths, strengths.mean())
    return misplaced(walk(links), walk(result.matrix), masses, result.labels, times)


def reported_and_true(links, result):
    """For each figure of the experiment: its name, its reported and true value, and its limit for Close."""
    report = result.report
    if "walkers" in report:
        return [("walkers", report["walkers"]["misplaced"], misplaced_walkers(links, result), 0.1)]
    if "relaxation" in report:
        return [("relaxation", report["relaxation"]["misplaced"], misplaced_on_a_map(links, result), 0.1)]
    found = report["behaviour"]
    figures = [("diffusion", found["diffusion_error"], diffusion_error(links, result), 0.1)]
    if found["next_shifts"]:
        later = slice(len(found["lost"]), None)
        true, small = (
            np.sort(la.eigvals(each).real)[sp.csgraph.connected_components(sp.csr_array(each))[0] :][later]
            for each in (laplacian(links), result.matrix.toarray())
        )
        count = len(found["next_shifts"])
        shift = abs(small[:count] / true[:count] - 1).mean()
        figures.append(("next modes", np.mean(found["next_shifts"]), shift, 0.15))
    return figures
