"""Networks that carry power, heat or an infection, each scored by code that the product does not use."""

from functools import partial

import numpy as np
import scipy.sparse as sp
from scipy.ndimage import gaussian_filter
from scipy.sparse.csgraph import laplacian

import coarsegrain as cg
from tests.behaviour import giant, resistances
from tests.benchmarks.harness import timed
from tests.graphs import grid, path, planted, random_graph
from tests.networks import (
    GRIDS,
    count_pieces,
    curve_error,
    in_node_order,
    poisson,
    power_grid,
    real_grid,
    reweighted,
    steady_errors,
    stiffness_of,
    summed_stiffness,
)

SOCIAL = "musae_facebook_edges.csv.gz", "deezer_RO_edges.csv.gz", "Email-Enron.txt.gz", "astro-ph.graph.gz"


def flows(seed):
    """Power grids: the errors of the zonal transfer factors and of the potentials, in per cent."""
    for name in GRIDS:
        file, links = real_grid(name)
        for size in (50, 200):
            result = cg.coarsen(file, size=size, purpose="flows", seed=seed)
            labels = in_node_order(result)
            flow, potential = steady_errors(links, labels, stiffness_of(result))
            summed = steady_errors(links, labels, summed_stiffness(links, labels))[0]
            yield {
                "grid": name,
                "zones": size,
                "pieces": count_pieces(links, labels),
                "flows": 100 * flow,
                "over those of summed weights": flow / summed,
                "potentials": 100 * potential,
                "flows under loads on buses": 100 * result.report["flows"]["flow_error"],
                "largest zone, in %": 100 * result.report["partition"]["largest_share"],
            }


def grounded(seed):
    """Poisson's equation on 60 × 60 cells at 100 groups: the worst errors, in per cent."""
    rng, (down, across) = np.random.default_rng(seed), np.indices((60, 60)) / 60
    field = gaussian_filter(rng.standard_normal((60, 60)), 3)
    field /= field.std()
    media = {
        "constant": np.ones((60, 60)),
        "chequered, 1 and 10⁴": np.where((down // 0.25 + across // 0.25) % 2, 1e4, 1.0),
        "inclusions of 10⁴": np.where(field > 0.6, 1e4, 1.0),
        "smooth and log-normal": 10**field,
        "random over four decades": 10 ** (4 * rng.random((60, 60))),
    }
    spot = np.exp(-((down - 0.3) ** 2 + (across - 0.6) ** 2) / 0.05)
    loads = np.reshape([down**0, down, spot, np.sin(3 * down + 2 * across), down - across], (5, -1)).T
    for name, conductivities in media.items():
        matrix = poisson(conductivities)
        result = cg.coarsen(matrix, size=100, seed=seed)
        small = result.matrix.toarray()
        rates = np.sort(sp.linalg.eigsh(matrix, 10, sigma=0, return_eigenvectors=False))
        true = result.restrict(sp.linalg.splu(matrix.tocsc()).solve(loads))
        errors = np.linalg.solve(small, result.restrict(loads)) - true
        yield {
            "conductivity": name,
            "ten slowest rates": 100 * np.abs(np.sort(np.linalg.eigvals(small).real)[:10] / rates - 1).max(),
            "five smooth loads": 100 * np.max(np.linalg.norm(errors, axis=0) / np.linalg.norm(true, axis=0)),
        }


def terminals(seed):
    """The worst resistance between nodes that stay alone, on weights that span four decades, in per cent."""
    rng = np.random.default_rng(seed)
    shapes = {"path": path(1000), "square grid": grid(40, 40), "cubic grid": grid(12, 12, 12)}
    shapes |= {"power grid": power_grid(1500, seed), "random graph": random_graph(1500, 4, seed)}
    for name, links in shapes.items():
        links, row = reweighted(links, 4, seed), {"network, at 100 groups": name}
        for count in (4, 10, 20):
            far = rng.choice(links.shape[0], count // 2, replace=False)
            near = sp.csgraph.breadth_first_order(links, far[0])[0][1 : 3 * count]
            alone = np.union1d(far, rng.choice(near, count // 2, replace=False))
            result = cg.coarsen(links, size=100, constraints={"alone": alone.tolist()}, seed=seed)
            found = resistances(sp.csr_array(stiffness_of(result)), result.labels[alone])
            row[f"{count} nodes"] = 100 * np.abs(found / resistances(laplacian(links), alone) - 1).max()
        yield row


def outbreaks(seed):
    """Social graphs at 200 groups: the error of the curve of prevalence, in per cent."""
    import igraph

    for name in SOCIAL:
        contacts = (giant(f"undirected/{name}") > 0) * 1.0
        result = cg.coarsen(contacts, size=200, purpose="spreading", seed=seed)
        threshold = 1 / sp.linalg.eigsh(contacts, 1, which="LA")[0][0]
        edges = np.transpose(sp.triu(contacts).nonzero())
        homes = np.array(igraph.Graph(contacts.shape[0], edges).community_multilevel().membership)
        error = partial(curve_error, contacts, result)
        even = np.full(contacts.shape[0], 1e-3)
        local = [
            error(2.5 * threshold, 0.01 * (homes == home)) for home in np.argsort(-np.bincount(homes))[:3]
        ]
        yield {
            "graph": name,
            "2.5 × threshold": 100 * error(2.5 * threshold, even),
            "6 × threshold": 100 * error(6 * threshold, even),
            "2.5 ×, worst start in one of the three largest communities": 100 * max(local),
        }


def _growth(purpose, make, sizes, seed):
    cg.coarsen(make(2000), size=200, purpose=purpose)  # loads the kernels
    for nodes in sizes:
        links = make(nodes)
        seconds, result = timed(partial(cg.coarsen, links, size=200, purpose=purpose, seed=seed), 2)
        yield {
            "nodes": nodes,
            "edges": links.nnz // 2,
            "seconds": seconds,
            "grade": result.report["verdict"]["grade"],
        }


def flows_speed(seed):
    """`flows` at 200 zones, with its experiment, on planar grids."""
    yield from _growth("flows", partial(power_grid, seed=seed), (10**4, 10**5), seed)


def spreading_speed(seed):
    """`spreading` at 200 groups, with its experiment, on graphs with hubs and 20 communities."""

    def contacts(nodes):
        return planted(nodes, 5 * nodes, 20, inside=0.8, seed=seed, directed=False, exponent=2.7)[0]

    yield from _growth("spreading", contacts, (10**4, 10**5, 10**6), seed)


TABLES = [flows, grounded, terminals, outbreaks, flows_speed, spreading_speed]
