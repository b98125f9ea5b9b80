"""The optimal 1-D partition, and a whole process, beside their peers."""

import os
import sys
import tempfile

import numpy as np

import coarsegrain as cg
from tests.benchmarks.harness import COMMAND, timed, whole_process
from tests.graphs import DATA

PLAIN_SCRIPT = """
import sys, ckmeans, numpy as np, pandas as pd, scipy.io, scipy.sparse as sp
from scipy.sparse.linalg import eigsh

edges = pd.read_csv(sys.argv[1], sep=" ", skiprows=1, header=None).to_numpy() - 1
n = edges.max() + 1
A = sp.csr_array((np.ones(len(edges)), edges.T), shape=(n, n))
A = A + A.T
K = sp.diags_array(A.sum(axis=1)) - A
values, vectors = eigsh(K.tocsc(), k=2, sigma=-1e-9)
v = vectors[:, values.argmax()]
labels = np.searchsorted([group[0] for group in ckmeans.ckmeans(v, 200)], v, side="right") - 1
Q = sp.csr_array((np.ones(n), (np.arange(n), labels)))
reduced = sp.diags_array(1 / Q.sum(axis=0)) @ Q.T @ K @ Q
print(values.max(), np.sort(np.linalg.eigvals(reduced.toarray()).real)[1])
pd.DataFrame({"node": np.arange(1, n + 1), "group": labels}).to_csv(sys.argv[2] + "/groups.csv", index=False)
scipy.io.mmwrite(sys.argv[2] + "/reduced.mtx", reduced)
"""


def optimal(seed):
    """The optimal partition of 10⁶ normal values, in seconds"""
    os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp()  # fast1dkmeans crashes when loaded from its cache
    import numba

    numba.config.reload_config()
    import ckmeans
    import ckwrap
    import fast1dkmeans

    values = np.random.default_rng(seed).normal(size=10**6)
    methods = {
        "coarsegrain": cg.optimal_partition,
        "ckmeans": ckmeans.ckmeans,
        "ckwrap": lambda x, groups: ckwrap.ckmeans(x, groups).labels,
        "fast1dkmeans": fast1dkmeans.cluster,
    }

    def cost(found):
        if isinstance(found, list):
            return sum(np.var(group) * len(group) for group in found)
        return np.sum((values - (np.bincount(found, values) / np.bincount(found))[found]) ** 2)

    for method in methods.values():
        method(values[:2000], 5)
    for groups in (10, 100, 1000):
        # At 1,000 groups the table methods need 8 GB or more.
        names = [name for name in methods if groups < 1000 or not name.startswith("ck")]
        runs = {name: timed(lambda: methods[name](values, groups), budget=3) for name in names}  # noqa: B023
        peers = [runs[name] for name in names[1:]]
        yield {
            "groups": groups,
            **{name: runs[name][0] if name in runs else "not run" for name in methods},
            "speed-up": min(seconds for seconds, _ in peers) / runs["coarsegrain"][0],
            "cost / best peer's": f"{cost(runs['coarsegrain'][1]) / min(cost(x) for _, x in peers):.10f}",
        }


def road(seed):
    """road-NE (1.5 million nodes) to 200 groups on one mode, as a whole process"""
    path = DATA / "undirected/road-NE.gr.xz"
    with tempfile.TemporaryDirectory() as folder:
        ours = [
            *COMMAND,
            "coarsen",
            path,
            "--size",
            200,
            "--set",
            "geometry.count=1",
            "--set",
            "partition=optimal",
        ]
        for name, arguments in {
            "coarsegrain": [*ours, "-o", f"{folder}/out"],
            "pandas + SciPy + ckmeans": [sys.executable, "-c", PLAIN_SCRIPT, path, folder],
        }.items():
            seconds, gigabytes, _ = min(whole_process(arguments) for _ in range(2))
            yield {"program": name, "seconds": seconds, "peak GB": gigabytes}


TABLES = [optimal, road]
