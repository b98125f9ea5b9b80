"""Energy merging: accuracy on Loukas's table, sizes by tolerance, and speed beside SciPy's eigensolver."""

import json
import sys
import tempfile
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

UNDIRECTED = DATA / "undirected"
_REPORT = """
import json, sys, scipy.sparse, coarsegrain
links, options = scipy.sparse.load_npz(sys.argv[1]), json.loads(sys.argv[2])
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


def merging_speed(seed):
    """Merging road-FLA with 9 modes, beside SciPy's shift-invert eigsh for those modes"""
    whole = _links(UNDIRECTED / "road-FLA.gr.xz")
    region = np.sort(breadth_first_order(whole, 0, return_predecessors=False)[: whole.shape[0] // 10])
    cg.coarsen(whole[region][:, region], size=10_000, geometry=_eigen(9))  # compiles the kernels
    for links, options in (
        (whole[region][:, region], {"ratio": 0.1, "geometry": _eigen(9)}),
        (whole, {"ratio": 0.1, "geometry": _eigen(9)}),
    ):
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder) / "links.npz"
            scipy.sparse.save_npz(file, links, compressed=False)
            command = [sys.executable, "-c", _REPORT, file, json.dumps(options | {"seed": seed})]
            _, gigabytes, output = whole_process(command)
        seconds, error = json.loads(output)
        stiffness = laplacian(links).tocsc()
        peer = timed(lambda stiffness=stiffness: eigsh(stiffness, 10, sigma=-1e-8, tol=1e-8, rng=seed))[0]
        yield {
            "nodes": links.shape[0],
            "groups": round(0.1 * links.shape[0]),
            "merging, s": seconds,
            "eigsh, s": peer,
            "whole run, GB": gigabytes,
            "largest shift": error,
        }


def tolerance(seed):
    """The size that `tolerance: 0.01` finds, and the least that passes in a scan from half of it"""
    for file in sorted(UNDIRECTED.iterdir()):
        if "road" in file.name or "target" in file.name:
            continue
        with tempfile.TemporaryDirectory() as cache:
            links, options = _links(file), {"geometry": _eigen(10) | {"cache": cache}, "seed": seed}
            result = cg.coarsen(links, tolerance=0.01, **options)
            found = int(result.labels.max()) + 1
            sizes = sorted({int(share * found) for share in (0.5, 0.7, 0.8, 0.85, 0.88, 0.9, 0.94, 0.97)})
            errors = (
                cg.coarsen(links, size=size, constraints={"max_share": 1}, **options).report["error"]
                for size in sizes
            )
            least = next((size for size, error in zip(sizes, errors, strict=True) if error <= 0.01), found)
        yield {
            "graph": file.name.split(".")[0],
            "nodes": links.shape[0],
            "size": found,
            "largest shift": result.report["error"],
            "the same by SciPy": float(shifts(links, 10, result.labels).max()),
            "least in the scan": least,
        }


TABLES = [loukas, merging_speed, tolerance]
