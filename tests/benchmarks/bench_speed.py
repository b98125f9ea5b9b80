"""The whole default run, calibration and verdict included, beside partitioners that only make groups.

Every run makes 200 groups, from a matrix in memory. pymetis has one thread, and the others get every core.
"""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
import scipy.sparse as sp

import coarsegrain as cg
from tests.behaviour import giant, modularity
from tests.benchmarks import peers
from tests.benchmarks.harness import COMMAND, added_peak, timed, whole_process
from tests.benchmarks.inputs import arcs, chain, mesh, power_law, shuffled, triangulation
from tests.graphs import grid

ROADS = ["road-NY", "road-COL", "road-FLA", "road-NE"]
SOCIAL = {
    "Facebook pages": "musae_facebook_edges.csv",
    "Enron": "Email-Enron.txt",
    "Deezer": "deezer_RO_edges.csv",
}
PEERS = {
    "ours": lambda links: partial(cg.coarsen, links, size=200),
    "pymetis": lambda links: partial(peers.metis, links),
    "KaMinPar": peers.kaminpar_fast,
}


def _roads():
    return ((name, giant(f"undirected/{name}.gr.xz")) for name in ROADS)


def _meshes(seed):
    yield "weighted mesh", mesh(10**6, seed)
    yield "triangulation", triangulation(10**6, seed)
    yield "wing, a 3-D mesh", giant("undirected/wing.graph.gz")


def _beside_partitioners(name, links, seed):
    seconds = {peer: timed(prepared(links), budget=3)[0] for peer, prepared in PEERS.items()}
    disordered = timed(PEERS["ours"](shuffled(links, seed)), budget=3)[0]
    ratios = {f"over {peer}": seconds["ours"] / seconds[peer] for peer in ("pymetis", "KaMinPar")}
    row = {"graph": name, "nodes": links.shape[0], **seconds, **ratios}
    return row | {"shuffled over ordered": disordered / seconds["ours"]}


def roads(seed):
    """Road maps, in seconds"""
    for name, links in _roads():
        yield _beside_partitioners(name, links, seed)


def meshes(seed):
    """Meshes, in seconds. The triangulation is of random points, numbered along a strip"""
    for name, links in _meshes(seed):
        yield _beside_partitioners(name, links, seed)


def social(seed):
    """Giant components of social graphs, in seconds. PLM chooses its own number of groups"""
    graphs = {name: giant(f"undirected/{file}.gz") for name, file in SOCIAL.items()}
    for name, links in (graphs | {"power law": power_law(300_000, seed)}).items():
        row, (louvain, labels) = _beside_partitioners(name, links, seed), timed(peers.plm(links))
        report = cg.coarsen(links, size=200).report
        yield row | {
            "PLM": louvain,
            "over PLM": row["ours"] / louvain,
            "modularity": report["groups"]["modularity"],
            "PLM's": modularity(links, labels),
            "evaluation, % of the run": 100 * report["seconds"]["evaluate"] / sum(report["seconds"].values()),
        }


def _in_new_processes(name, links):
    """One call of each, with its seconds and the megabytes that it added to the peak."""
    row = {"graph": name, "nodes": links.shape[0]}
    with tempfile.TemporaryDirectory() as folder:
        sp.save_npz(file := f"{folder}/graph.npz", links, compressed=False)
        for peer in PEERS:
            output = whole_process([sys.executable, "-m", __name__, peer, file])[2]
            row[f"{peer}, s"], row[f"{peer}, MB"] = map(float, output.split())
    return row | {"memory over pymetis": row["ours, MB"] / row["pymetis, MB"]}


def memory(seed):
    """Peak memory beyond the input and the loaded code. It needs Linux"""
    for name, links in [*_roads(), ("weighted mesh", mesh(10**6, seed))]:
        yield _in_new_processes(name, links)


def largest(seed):
    """A mesh of 10⁷ nodes, measured as in `memory`"""
    yield _in_new_processes("weighted mesh", mesh(10**7, seed))


def tiny(seed):
    """One call on Les Misérables, 77 nodes to 10 groups, in milliseconds"""
    links = nx.to_scipy_sparse_array(nx.les_miserables_graph(), dtype=float)
    calls = partial(cg.coarsen, links, size=10), partial(peers.metis, links, 10)
    ours, theirs = (1e3 * timed(call, repeats=30)[0] for call in calls)
    yield {"ours": ours, "pymetis": theirs, "over pymetis": ours / theirs}


def _measure(peer, file):
    PEERS[peer](grid(170, 170))()  # loads the libraries and the kernels
    seconds, peak = added_peak(PEERS[peer](sp.csr_array(sp.load_npz(file))))
    print(seconds, peak / 1e6)


def purposes(seed):
    """Each purpose by the function, a YAML run and the command, in seconds; the last two as processes"""
    for purpose, build, large in PURPOSES:
        for nodes, size in ((400, 20), (large, 100)):
            matrix, load = build(nodes, seed), {}
            with tempfile.TemporaryDirectory() as folder:
                sp.save_npz(file := f"{folder}/input.npz", matrix, compressed=False)
                if purpose == "learning":
                    load["features"] = f"{folder}/features.npy"
                    np.save(load["features"], np.random.default_rng(seed).random((nodes, 32)))
                settings = {"purpose": purpose, "size": size, "load": {"path": file, **load}}
                Path(config := f"{folder}/run.yaml").write_text(
                    json.dumps(settings | {"output": f"{folder}/out"})
                )
                function = timed(partial(cg.coarsen, matrix, size=size, purpose=purpose, load=load), 2)[0]
                options = [word for key, value in load.items() for word in ("--set", f"load.{key}={value}")]
                command = [
                    "coarsen",
                    file,
                    "--size",
                    size,
                    "--purpose",
                    purpose,
                    "-o",
                    f"{folder}/out",
                    *options,
                ]
                from_yaml, direct = (
                    whole_process([*COMMAND, *each])[0] for each in (["run", config], command)
                )
            yield {
                "purpose": purpose,
                "nodes": matrix.shape[0],
                "function": function,
                "YAML": from_yaml,
                "command": direct,
            }


PURPOSES = [
    ("diffusion", mesh, 10**5),
    ("communities", power_law, 10**5),
    ("flows", mesh, 10**4),
    ("spreading", power_law, 10**5),
    ("kinetics", chain, 10**4),
    ("roles", arcs, 10**4),
    ("learning", power_law, 10**5),
    ("eigenvalues", mesh, 10**5),
]
TABLES = [roads, meshes, social, memory, largest, tiny, purposes]

if __name__ == "__main__":
    _measure(*sys.argv[1:])
