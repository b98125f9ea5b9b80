"""Deterministic annealing beside sequential information bottleneck (sIB) and k-means.

All methods cluster the normalised out-rows, weighted by strength, and `explained` scores all of them.
Ours is timed as a whole `coarsen` call; the peers get their input ready-made, without its empty rows.
"""

import sys
import tempfile
from functools import partial

import numpy as np
import scipy.sparse as sp
from scipy.special import xlogy
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

import coarsegrain as cg
from coarsegrain.io import Load, load
from coarsegrain.plugin import Distance, Sweep
from tests.benchmarks.harness import timed, whole_process
from tests.graphs import DATA, planted

SIZES = (4, 16, 64)
SMALL = [
    "directed/email-Eu-core.txt",
    "directed/polblogs.gml",
    "directed/cora.cites",
    "directed/wiki-Vote.txt.gz",
]
LARGE = ["directed/hep-th-new.net.gz", "undirected/Email-Enron.txt.gz", "directed/p2p-Gnutella31.txt.gz"]

OURS = """
import sys, time, numpy as np, scipy.sparse as sp, coarsegrain as cg
graph, size, links, threads = sp.load_npz(sys.argv[1]), int(sys.argv[3]), sys.argv[4], int(sys.argv[5])
settings = {"geometry": {"method": "rows", "links": links}, "backend": {"threads": threads}}
cg.coarsen(graph[:9000, :9000], size=3, **settings)
start = time.perf_counter()
labels = cg.coarsen(graph, size=size, **settings).labels
print(time.perf_counter() - start)
np.save(sys.argv[2], labels)
"""


def real(paths):
    for path in paths:
        yield path.split("/")[1].split(".")[0], load(Load(path=DATA / path), None).matrix


def small_graphs(seed):
    yield from real(SMALL)
    yield "planted", planted(4000, 40_000, 16, 0.5, seed)[0]


def large_graphs(seed):
    yield from real(LARGE)
    yield "planted, power law", planted(30_000, 300_000, 16, 0.5, seed, exponent=2.5)[0]


def explained(graph, labels, distance):
    """The percentage of the distortion that the groups explain. Under KL that is the information kept."""

    def kept(sums):
        masses = np.repeat(sums.sum(axis=1), np.diff(sums.indptr))
        return (xlogy(sums.data, sums.data / masses) if distance == "kl" else sums.data**2 / masses).sum()

    groups = sp.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))
    base = kept(sp.csr_array(graph.sum(axis=0)[None]))
    return float(100 * (kept(groups @ graph) - base) / (kept(graph) - base))


def annealed(graph, size, distance):
    geometry = {"method": "rows", "distance": distance, "links": "out"}
    return cg.coarsen(graph, size=size, geometry=geometry, backend={"threads": 1}).labels


def sib(graph, size, seed):
    from sib import SIB

    model = SIB(size, n_init=10, n_jobs=1, uniform_prior=False, random_state=seed)
    return partial(model.fit_predict, sp.csr_matrix(graph))


def kmeans(graph, size, seed):
    strengths = graph.sum(axis=1)
    rows = sp.diags_array(1 / strengths) @ graph
    return partial(KMeans(size, n_init=10, random_state=seed).fit_predict, rows, sample_weight=strengths)


def compared(graphs, distance, seed):
    name, peer = {"kl": ("sIB", sib), "euclidean": ("KMeans", kmeans)}[distance]
    annealed(planted(400, 4000, 4)[0], 4, distance)
    for title, graph in graphs:
        linked = graph[np.diff(graph.indptr) > 0]
        for size in SIZES:
            with threadpool_limits(1):
                seconds, labels = timed(partial(annealed, graph, size, distance), budget=1)
                peer_seconds, peer_labels = timed(peer(linked, size, seed), budget=1)
            ours, theirs = explained(graph, labels, distance), explained(linked, peer_labels, distance)
            yield {
                "graph": title,
                "nodes": graph.shape[0],
                "groups": size,
                "explained, %": f"{ours:.3f}",
                f"{name}, %": f"{theirs:.3f}",
                "ratio": f"{ours / theirs:.4f}",
                "seconds": seconds,
                f"{name}, seconds": peer_seconds,
                "speed-up": peer_seconds / seconds,
            }


def kl_small(seed):
    """KL divergence, small graphs, beside sIB with 10 starts"""
    return compared(small_graphs(seed), "kl", seed)


def kl_large(seed):
    """KL divergence, above 20,000 nodes, beside sIB with 10 starts"""
    return compared(large_graphs(seed), "kl", seed)


def euclidean_small(seed):
    """Squared Euclidean distance, small graphs, beside KMeans with 10 starts"""
    return compared(small_graphs(seed), "euclidean", seed)


def euclidean_large(seed):
    """Squared Euclidean distance, above 20,000 nodes, beside KMeans with 10 starts"""
    return compared(large_graphs(seed), "euclidean", seed)


def in_processes(graph, truth, size, runs):
    with tempfile.TemporaryDirectory() as folder:
        files = f"{folder}/graph.npz", f"{folder}/labels.npy"
        sp.save_npz(files[0], graph, compressed=False)
        for title, (script, *options) in runs.items():
            command = [sys.executable, "-c", script, *files, size, *options]
            _, gigabytes, seconds = whole_process(command, OMP_NUM_THREADS="1")
            ari = adjusted_rand_score(truth, np.load(files[1]))
            yield {"run": title, "seconds": float(seconds), "peak GB": gigabytes, "ARI": ari}


def million(seed):
    """10⁶ nodes, 10⁷ arcs, 16 planted groups with half of all arcs inside them"""
    runs = {
        "both links (the default), 2 threads": (OURS, "both", 2),
        "both links, 1 thread": (OURS, "both", 1),
        "out-links, 1 thread": (OURS, "out", 1),
    }
    return in_processes(*planted(10**6, 10**7, 16, 0.5, seed), 16, runs)


def thousand(seed):
    """1,000 planted groups on 100,000 nodes and 10⁶ arcs, half of them inside groups"""
    return in_processes(*planted(10**5, 10**6, 1000, 0.5, seed), 1000, {"defaults": (OURS, "both", 2)})


def tenfold(seed, **size):
    """The default run's time on a directed graph with 10 arcs a node, and on one 10 times as large."""
    cg.coarsen(planted(2000, 20_000, 16, 0.5, seed)[0], size=200)
    for degrees, exponent in {"power law": 2.5, "even": None}.items():
        graphs = (planted(n, 10 * n, 16, 0.5, seed, exponent=exponent)[0] for n in (30_000, 300_000))
        small, large = (timed(partial(cg.coarsen, graph, **size))[0] for graph in graphs)
        yield {"degrees": degrees, "3·10⁴ nodes, s": small, "3·10⁵ nodes, s": large, "ratio": large / small}


def five_thousand(seed):
    """The default run on a directed graph with 10 arcs a node, to 5,000 groups"""
    return tenfold(seed, size=5000)


def tenth(seed):
    """The default run on a directed graph with 10 arcs a node, at `ratio: 0.1`"""
    return tenfold(seed, ratio=0.1)


class Bits(Distance):
    """KL in bits, written against `coarsegrain.plugin` alone."""

    def sweep(self):
        return Sweep("kl", lambda rows: rows / np.log(2), lambda rows: rows * np.log(2))


def plugin_distance(seed):
    """A plugin's KL divergence beside the built-in one"""
    for title, graph in large_graphs(seed):
        for size in (16, 200):
            row = {"graph": title, "groups": size}
            for name, distance in {"built-in": "kl", "plugin": Bits()}.items():
                seconds, labels = timed(partial(annealed, graph, size, distance), budget=3)
                row |= {f"{name}, s": seconds, f"{name}, % explained": explained(graph, labels, "kl")}
            yield row


TABLES = [
    kl_small,
    kl_large,
    euclidean_small,
    euclidean_large,
    million,
    thousand,
    five_thousand,
    tenth,
    plugin_distance,
]
