"""The default run on undirected graphs: its behaviour, and unusual jobs. See also `bench_speed.py`."""

import tempfile
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
import scipy.io
import scipy.sparse as sp
from scipy.sparse.csgraph import laplacian

import coarsegrain as cg
from tests.behaviour import compared, giant, graph_modes, misplaced, modularity, resistances
from tests.benchmarks import peers
from tests.benchmarks.harness import COMMAND, timed, whole_process
from tests.benchmarks.inputs import one_way_streets, power_law
from tests.graphs import DATA
from tests.spectra import groups_are_connected, loukas_cells

SMALL = [
    *(f"loukas/{name}.mtx" for name in ("minnesota", "airfoil", "bunny")),
    *(f"undirected/{name}.graph" for name in ("power", "4elt")),
]
MESHES = [*SMALL, *(f"undirected/{name}" for name in ("wing.graph.gz", "road-NY.gr.xz", "road-COL.gr.xz"))]
SOCIAL = [
    f"undirected/{name}.gz"
    for name in ("musae_facebook_edges.csv", "deezer_RO_edges.csv", "Email-Enron.txt", "astro-ph.graph")
]


def _name(file):
    return Path(file).name.split(".")[0]


def _stiffness(result):
    return sp.diags_array(result.masses) @ result.matrix


def behaviour(seed):
    """200 groups, by SciPy: mean shift of modes 1-20 and 21-40, and the diffusion error, in per cent"""
    for file in MESHES:
        links = giant(file)
        full, row = graph_modes(links, 60), {"graph": _name(file), "nodes": links.shape[0]}
        for prefix, options in {"": {}, "energy: ": {"partition": "energy"}}.items():
            result = cg.coarsen(links, size=200, seed=seed, **options)
            shifts, _, diffusion = compared(full, result)
            figures = {"1-20": shifts[:20].mean(), "21-40": shifts[20:40].mean(), "diffusion": diffusion}
            row |= {prefix + key: 100 * value for key, value in figures.items()}
            row[f"{prefix}connected"] = groups_are_connected(links, result.labels)
        yield row


def communities(seed):
    """Giant components of social graphs, beside igraph's Leiden method and summed weights"""
    for file in SOCIAL:
        links = giant(file)
        for size in (50, 200):
            result = cg.coarsen(links, size=size, seed=seed)
            ours, summed = misplaced(links, result.labels, _stiffness(result), laplacian(result.graph))
            yield {
                "graph": _name(file),
                "groups": size,
                "modularity": modularity(links, result.labels),
                "Leiden's": modularity(links, peers.leiden(links, size, seed)),
                "median group": float(np.median(result.masses)),
                "under 5 nodes, %": 100 * np.mean(result.masses < 5),
                "misplaced, %": 100 * ours,
                "as reported": 100 * result.report["walkers"]["misplaced"],
                "by summed weights": 100 * summed,
            }


def experiments(seed):
    """The share of a default run at 200 groups that all evaluators take, with the input in memory"""
    files = [*SOCIAL, "undirected/wing.graph.gz", "undirected/road-NY.gr.xz", "undirected/road-FLA.gr.xz"]
    inputs = {_name(file): giant(file) for file in files} | {"power law": power_law(300_000, seed)}
    inputs["one-way streets"] = one_way_streets(200_000, seed)
    for name, links in inputs.items():
        reports = [cg.coarsen(links, size=200, seed=seed).report for _ in range(3)]
        seconds = min((report["seconds"] for report in reports), key=lambda each: sum(each.values()))
        row = {"graph": name, "purpose": reports[0]["verdict"]["purpose"], "seconds": sum(seconds.values())}
        yield row | {"evaluate, %": 100 * seconds["evaluate"] / row["seconds"]}


def loukas(seed):
    """Loukas's 24 cells: the mean shift of the k slowest eigenvalues, which are fitted, and of the next k"""
    for file, k, size, best in loukas_cells():
        links = scipy.io.mmread(file).tocsr()
        result = cg.coarsen(links, size=size, geometry={"count": k - 1}, seed=seed)
        shifts = compared(graph_modes(links, 2 * k - 1), result)[0]
        error = shifts[: k - 1].sum() / k
        row = {"graph": file.stem, "k": k, "size": size, "best of Loukas": best, "fitted": error}
        yield row | {"times lower": best / max(error, 1e-12), "next k": shifts[k - 1 :].mean()}


def tolerance_and_resistances(seed):
    """`tolerance: 0.01`; and the effective resistances between 30 nodes that stay alone, at 200 groups"""
    for file in SMALL:
        links = giant(file)
        result = cg.coarsen(links, tolerance=0.01, seed=seed)
        shifts, lost, _ = compared(graph_modes(links, 10), result)
        alone = np.random.default_rng(seed).choice(links.shape[0], 30, replace=False)
        grid = cg.coarsen(links, size=200, constraints={"alone": alone.tolist()}, seed=seed)
        errors = resistances(_stiffness(grid), grid.labels[alone]) / resistances(laplacian(links), alone) - 1
        yield {
            "graph": _name(file),
            "groups": result.size,
            "largest shift, %": 100 * shifts.max(),
            "largest loss, %": 100 * lost.max(),
            "resistances: median error, %": 100 * np.median(np.abs(errors)),
            "worst, %": 100 * np.abs(errors).max(),
        }


def half(seed):
    """A power-law graph of 300,000 nodes to `ratio: 0.5`, in seconds"""
    seconds, result = timed(partial(cg.coarsen, power_law(300_000, seed), ratio=0.5), 2, 30)
    yield {"all": seconds} | result.report["seconds"]


def batch(seed):
    """1,000 small-world graphs of 30 to 300 nodes to `ratio: 0.25`, beside a loop of pymetis"""
    lengths = np.random.default_rng(seed).integers(30, 301, 1000).tolist()
    graphs = [nx.connected_watts_strogatz_graph(n, 4, 0.2, seed=seed + k) for k, n in enumerate(lengths)]
    graphs = [nx.to_scipy_sparse_array(each, dtype=float) for each in graphs]
    peer = timed(lambda: [peers.metis(each, each.shape[0] // 4) for each in graphs])[0]
    runs = {
        "as one graph": lambda: cg.coarsen(sp.block_diag(graphs, "csr"), ratio=0.25),
        "one by one": lambda: [cg.coarsen(each, ratio=0.25) for each in graphs],
    }
    for name, run in runs.items():
        seconds = timed(run)[0]
        yield {"run": name, "seconds": seconds, "pymetis, s": peer, "speed-up": peer / seconds}


def first_run(seed):
    """4elt to 200 groups by the command, in seconds: the first run, which compiles, and a later one"""
    with tempfile.TemporaryDirectory() as folder:
        command = [*COMMAND, "coarsen", DATA / "undirected/4elt.graph", "--size", 200, "-o", f"{folder}/out"]
        first, *later = (whole_process(command, NUMBA_CACHE_DIR=f"{folder}/kernels")[0] for _ in range(3))
    yield {"first": first, "later": min(later), "ratio": first / min(later)}


TABLES = [behaviour, communities, experiments, loukas, tolerance_and_resistances, half, batch, first_run]
