"""The Dask backend beside the local one. It needs plugins/coarsegrain-dask, and an idle loopback."""

import json
import resource
import sys
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import scipy.sparse as sp

import coarsegrain as cg
from tests.behaviour import giant
from tests.benchmarks.harness import added_peak, timed, whole_process
from tests.benchmarks.inputs import mesh, power_law, shuffled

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


def _beside_threads(links, client):
    """The default run from 8 Parquet files, on threads and on the workers, with kernels loaded on both."""
    edges = sp.triu(links).tocoo()
    frame = pd.DataFrame({"source": edges.row, "target": edges.col, "weight": edges.data})
    with tempfile.TemporaryDirectory() as folder:
        for number, rows in enumerate(np.array_split(np.arange(len(frame)), 8)):
            frame.iloc[rows].to_parquet(f"{folder}/part-{number}.parquet", index=False)
        backends = "threads", {"method": "dask", "address": client.scheduler.address}
        calls = [partial(cg.coarsen, folder, size=200, backend=backend) for backend in backends]
        (here, local), (there, remote) = (timed(call, 2, 20) for call in calls)
        peak = added_peak(calls[1])[1]
    row = {"nodes": links.shape[0], "threads s": here, "workers s": there, "ratio": there / here}
    return row | {"driver, bytes a node": peak / links.shape[0]}, local.report, remote.report


@contextmanager
def _two_workers():
    from coarsegrain_dask.local import local_cluster
    from distributed import Client

    with local_cluster(2, 1, None) as address, Client(address) as client:
        yield client


def maps(seed):
    """The default run at 200 groups, from Parquet files. The errors are those of diffusion, in per cent"""
    roads = giant("undirected/road-FLA.gr.xz")
    graphs = {"road-FLA": roads, "shuffled": shuffled(roads, seed), "mesh": mesh(10**6, seed)}
    with _two_workers() as client:
        for name, links in graphs.items():
            row, *reports = _beside_threads(links, client)
            errors = [100 * report["behaviour"]["diffusion_error"] for report in reports]
            yield {"graph": name} | row | {"threads' error": errors[0], "workers' error": errors[1]}


def social(seed):
    """Likewise for communities. Deezer fits the driver, and the workers must contract the power law"""
    graphs = {"Deezer": giant("undirected/deezer_RO_edges.csv.gz"), "power law": power_law(200_000, seed)}
    with _two_workers() as client:
        for name, links in graphs.items():
            row, local, remote = _beside_threads(links, client)
            yield (
                {"graph": name}
                | row
                | {
                    "threads' modularity": local["groups"]["modularity"],
                    "workers' modularity": remote["groups"]["modularity"],
                    "connected": remote["groups"]["connected_share"],
                }
            )


TABLES = [maps, social, speed, memory]

if __name__ == "__main__":
    driver(sys.argv[1], json.loads(sys.argv[2]))
