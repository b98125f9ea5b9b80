"""The Dask backend beside the local one. It needs plugins/coarsegrain-dask, and an idle loopback."""

import json
import resource
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from tests.benchmarks.harness import whole_process

GROUPS, INSIDE = 6, 0.9
EDGES_PER_SHARD = 2_500_000
SCG = {"geometry": {"method": "eigen", "count": GROUPS - 1}, "partition": "kmeans", "size": 25}
ANNEALING = {"load": {"directed": True}, "size": GROUPS}


def shards(nodes, edges, seed):
    """A planted graph in Parquet files, each pair in one direction. They are kept for the next run."""
    folder = Path(tempfile.gettempdir(), f"coarsegrain-planted-{nodes}-{edges}-{seed}")
    folder.mkdir(exist_ok=True)
    for number, start in enumerate(range(0, edges, EDGES_PER_SHARD)):
        if not (path := folder / f"part-{number}.parquet").exists():
            rng, count = np.random.default_rng([seed, number]), min(EDGES_PER_SHARD, edges - start)
            home, away = rng.integers(GROUPS, size=(2, count))
            groups = np.array([home, np.where(rng.random(count) < INSIDE, home, away)])
            low, high = np.sort(rng.integers(nodes // GROUPS, size=(2, count)) * GROUPS + groups, axis=0)
            turned = (low // GROUPS + high // GROUPS) % 2 == 1
            frame = pd.DataFrame(
                {"source": np.where(turned, high, low), "target": np.where(turned, low, high)}
            )
            frame.to_parquet(path, index=False)
    return folder


def driver(folder, settings):
    """Run here, and print what the tables need."""
    import coarsegrain as cg
    from coarsegrain._util.run_log import listener

    traffic = {}
    listener.set(lambda stage: traffic.setdefault(stage, _loopback_bytes()))
    result = cg.coarsen(folder, **settings)
    sent = {
        "loading": traffic["structure"] - traffic["load"],
        "later": _loopback_bytes() - traffic["structure"],
    }
    print(json.dumps(result.report | sent))


def run(folder, settings, **backend):
    arguments = [sys.executable, "-m", __name__, folder, json.dumps(settings | {"backend": backend})]
    seconds, peak, output = whole_process(arguments)
    return json.loads(output) | {"whole": seconds, "peak": peak}


def on_two_workers(folder, settings, memory_limit=None):
    from coarsegrain_dask.local import local_cluster
    from distributed import Client

    with local_cluster(2, 1, memory_limit) as address, Client(address) as client:
        workers = client.nthreads()
        report = run(folder, settings, method="dask", address=address)
        peaks = client.run(lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9)
    return report | {"worker": max(peaks.values()), "restarted": len(workers.keys() - peaks.keys())}


def _loopback_bytes():
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def speed(seed):
    """Two threads beside two one-thread workers, on 30 million edges"""
    for name, settings, nodes in (
        ("SCG", SCG, 10**6),
        ("SCG", SCG, 3 * 10**5),
        ("annealing", ANNEALING, 10**6),
    ):
        folder = shards(nodes, 3 * 10**7, seed)
        local, remote = run(folder, settings, threads=2), on_two_workers(folder, settings)
        yield {
            "method": name,
            "nodes": nodes,
            "threads s": local["whole"],
            "workers s": remote["whole"],
            "ratio": remote["whole"] / local["whole"],
            "threads' error": f"{local['error']:.6g}",
            "workers' error": f"{remote['error']:.6g}",
            "threads GB": local["peak"],
            "driver GB": remote["peak"],
            "worker GB": remote["worker"],
        }


def memory(seed):
    """SCG on two workers of 2 GB each"""
    for nodes, edges in ((10**6, 10**8), (10**6, 3 * 10**7)):
        remote = on_two_workers(shards(nodes, edges, seed), SCG, 2 * 10**9)
        yield {
            "nodes": nodes,
            "edges": remote["input"]["edges"],
            "matrix GB": 24 * remote["input"]["edges"] / 1e9,
            "seconds": remote["whole"],
            "driver GB": remote["peak"],
            "worker GB": remote["worker"],
            "workers restarted": remote["restarted"],
            "loading, bytes sent per edge": remote["loading"] / edges,
            "later, bytes sent per node": remote["later"] / nodes,
        }


TABLES = [speed, memory]

if __name__ == "__main__":
    driver(sys.argv[1], json.loads(sys.argv[2]))
