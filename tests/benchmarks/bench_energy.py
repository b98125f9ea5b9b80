"""Energy merging: accuracy beside other coarseners, and speed beside an eigensolver."""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import scipy.io
from scipy.sparse.csgraph import breadth_first_order, laplacian
from scipy.sparse.linalg import eigsh

import coarsegrain as cg
from coarsegrain.io import Load, load
from tests.benchmarks.harness import timed, whole_process
from tests.graphs import DATA
from tests.spectra import between_groups, loukas_cells, shifts

SMALL_GRAPHS = [
    *(f"formats/{name}" for name in ("lesmis.graph", "USAir97.net", "test.mgraph", "minnesota.mat")),
    *(f"loukas/{name}.mtx" for name in ("yeast", "bunny", "minnesota", "airfoil")),
    *(f"undirected/{name}" for name in ("karate.mtx", "power.graph", "bcspwr10.mtx", "as20graph.txt")),
]
_REPORT = """
import json, sys, scipy.sparse, coarsegrain
links, options = scipy.sparse.load_npz(sys.argv[1]), json.loads(sys.argv[2])
coarsegrain.coarsen(links[:3000, :3000], **options)  # loads the kernels
report = coarsegrain.coarsen(links, **options).report
print(json.dumps([report["seconds"]["partition"], report["error"]]))
"""


def _eigen(count):
    return {"method": "eigen", "count": count}


def _edges(links):
    return int(links.nnz - np.count_nonzero(links.diagonal())) // 2


def _links(file):
    return load(Load(path=file)).matrix


def loukas(seed):
    """Loukas's 24 cells: mean relative shift of the k slowest eigenvalues, and edges left"""
    ratios = {False: [], True: []}
    for file, k, size, best in loukas_cells():
        links = scipy.io.mmread(file).tocsr()
        row = {"graph": file.stem, "edges": _edges(links), "k": k, "size": size, "best of Loukas": best}
        for connected, name in ((False, "energy"), (True, "connected")):
            partition = {"method": "energy", "connected": connected}
            labels = cg.coarsen(
                links, size=size, geometry=_eigen(k - 1), partition=partition, seed=seed
            ).labels
            error = max(float(shifts(links, k - 1, labels).sum() / k), 0.0)
            ratios[connected].append(best / max(error, 1e-9))
            row[name] = error
            row[f"{name}: times lower"] = ratios[connected][-1] if error > 1e-9 else "exact"
            row[f"{name}: edges"] = _edges(between_groups(links, labels))
        yield row
    medians = {
        "energy: times lower": np.median(ratios[False]),
        "connected: times lower": np.median(ratios[True]),
    }
    yield dict.fromkeys(row, "") | {"graph": "median"} | medians


def small_sizes(seed):
    """Energy's largest shift over the better of `optimal` and `kmeans`, at sizes up to n / 2"""
    for name in SMALL_GRAPHS:
        graph, pairs = load(Load(path=DATA / name)), []
        with tempfile.TemporaryDirectory() as cache:
            for count in (1, 3, 9):
                options = {"load": {"kind": graph.kind}, "geometry": _eigen(count) | {"cache": cache}}
                error = partial(_error, graph.matrix, reduce="galerkin", seed=seed, **options)
                sizes = {count + 1, count + 2, 2 * count + 2, 3 * count + 4, 10 * count + 10, graph.size // 2}
                for size in (size for size in sizes if count < size <= graph.size // 2):
                    own = error(size, partition="energy")
                    rivals = (error(size, partition=each) for each in ("optimal", "kmeans"))
                    pairs.append((own, min(rivals) if own >= 1e-4 else np.nan))
        own, best = np.transpose(pairs)
        tiny, lost = own < 1e-4, np.isinf(own) & np.isinf(best)
        ratios = own[~tiny & ~lost] / best[~tiny & ~lost]
        yield {
            "input": Path(name).name,
            "nodes": graph.size,
            "runs": len(pairs),
            "under 1e-4": int(tiny.sum()),
            "all three lose a mode": int(lost.sum()),
            "median ratio of the rest": float(np.median(ratios)),
            "worst ratio": float(ratios.max()),
        }


def _error(matrix, size, **options):
    error = cg.coarsen(matrix, size=size, constraints={"max_share": 1}, **options).report["error"]
    return np.inf if error is None else error


def merging_speed(seed):
    """Merging a tenth of road-FLA and all of it to `ratio: 0.1` with 9 modes, beside shift-invert `eigsh`"""
    whole = _links(DATA / "undirected" / "road-FLA.gr.xz")
    region = np.sort(breadth_first_order(whole, 0, return_predecessors=False)[: whole.shape[0] // 10])
    options = json.dumps({"ratio": 0.1, "partition": "energy", "geometry": _eigen(9), "seed": seed})
    for links in (whole[region][:, region], whole):
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder) / "links.npz"
            scipy.sparse.save_npz(file, links, compressed=False)
            _, gigabytes, output = whole_process([sys.executable, "-c", _REPORT, file, options])
        seconds, error = json.loads(output)
        peer = partial(eigsh, laplacian(links).tocsc(), 10, sigma=-1e-8, tol=1e-8, rng=seed)
        yield {
            "nodes": links.shape[0],
            "merging, s": seconds,
            "eigsh, s": timed(peer)[0],
            "whole process, GB": gigabytes,
            "largest shift": error,
        }


TABLES = [loukas, small_sizes, merging_speed]
