"""Every feature through every interface, and whole runs under default settings."""

import os
import tempfile
from pathlib import Path

import scipy.sparse as sp
import yaml

import coarsegrain as cg
from coarsegrain.output.files import write_page
from tests.benchmarks import inputs
from tests.benchmarks.harness import COMMAND, timed, whole_process
from tests.graphs import DATA, ROOT, planted

SIZES = tuple(map(int, os.environ.get("NODES", "100,10000,100000,1000000").split(",")))
QUICK = {"partition": "intervals", "evaluate": "structure"}
CHAIN = {"size": 4, "partition": "kmeans", "reduce": "galerkin", "evaluate": "structure"}
ROWS = {"size": 16, "geometry": "rows", "partition": "kmeans", "evaluate": "structure"}
# These readers take one element at a time in Python, and a sheet holds a million rows.
MOST_NODES = {".xlsx": 10**4, ".gml": 10**5, ".graphml": 10**5, ".gexf": 10**5}
SUFFIXES = (".csv", ".parquet", ".npz", ".mtx", ".graph", ".gr", ".net", ".mat", *MOST_NODES)

# The timed stage, what it is called, its input, and the settings.
FEATURES = [
    *(("load", suffix, inputs.mesh, QUICK) for suffix in SUFFIXES),
    *(("structure", name, inputs.mesh, QUICK | {"structure": name}) for name in ("laplacian", "adjacency")),
    ("structure", "stochastic", inputs.chain, CHAIN),
    ("structure", "generator", inputs.rates, CHAIN),
    ("geometry", "eigen", inputs.mesh, QUICK | {"geometry": {"count": 5}}),
    ("geometry", "rows", inputs.arcs, ROWS),
    *(
        ("partition", name, inputs.mesh, QUICK | {"partition": name})
        for name in ("optimal", "intervals", "intervals-kmeans", "kmeans", "energy")
    ),
    ("partition", "annealing", inputs.arcs, ROWS | {"partition": "annealing"}),
    ("partition", "metastable", inputs.chain, CHAIN | {"partition": "metastable"}),
    *(("projector", name, inputs.mesh, QUICK | {"projector": name}) for name in ("structural", "exact")),
    ("projector", "mean", inputs.arcs, ROWS),
    *(
        ("reduce", name, inputs.chain, CHAIN | {"reduce": name})
        for name in ("galerkin", "hummer-szabo", "calibrated")
    ),
    *(
        ("evaluate", name, inputs.mesh, QUICK | {"evaluate": name})
        for name in ("eigenvalues", "eigenvectors", "bounds", "structure")
    ),
    ("evaluate", "kinetics", inputs.chain, CHAIN | {"evaluate": "kinetics"}),
    ("evaluate", "distortion", inputs.arcs, ROWS | {"evaluate": "distortion"}),
    ("write", "folder", inputs.mesh, QUICK),
]


def features(seed):
    """Each feature, by number of nodes: seconds of the function / the YAML run / the command"""
    only = os.environ.get("FEATURES", "").split()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for stage, feature, make, settings in FEATURES:
            if only and stage not in only and feature not in only:
                continue
            suffix = feature if stage == "load" else ".npz"
            row, own, memory = {"stage": stage, "feature": feature}, [], []
            for n in SIZES:
                if n > MOST_NODES.get(suffix, n):
                    row[f"{n:,}"] = "not run"
                    continue
                path = folder / f"{make.__name__}-{n}{suffix}"
                if not path.exists():
                    graph = make(n, seed)
                    sp.save_npz(path, graph, compressed=False) if suffix == ".npz" else inputs.write(
                        graph, path
                    )
                # The eigen step has its own row; the others take it from the cache.
                cached = {"geometry": {"count": 3, "cache": str(folder / "cache")}, "size": 50}
                config = {"load": str(path), **cached, **settings}
                seconds, in_stage, gigabytes = _through_each_interface(config, stage, folder)
                row[f"{n:,}"] = " / ".join(f"{each:.2g}" for each in seconds)
                own.append(in_stage)
                memory.append(gigabytes)
            yield row | {
                "stage alone": own[-1],
                "time grew": f"×{own[-1] / own[-2]:.1f}",
                "peak GB": memory[-1],
                "memory grew": f"×{memory[-1] / memory[-2]:.1f}",
            }


def _through_each_interface(config, stage, folder):
    config = config | ({"output": str(folder / "out")} if stage == "write" else {})
    (folder / "run.yaml").write_text(yaml.safe_dump(config))
    keywords = {key: value for key, value in config.items() if key != "load"}
    spent = []

    def measured(run):
        seconds, result = timed(run, 1)
        stages = result.report["seconds"]
        spent.append(seconds - sum(stages.values()) if stage == "write" else stages[stage])
        return result

    function, result = timed(lambda: measured(lambda: cg.coarsen(config["load"], **keywords)), budget=1)
    if "cache" in config["geometry"] and not result.report["geometry"].get("cached"):
        function, _ = timed(lambda: measured(lambda: cg.coarsen(config["load"], **keywords)), 1)
    from_yaml, _ = timed(lambda: measured(lambda: cg.run(folder / "run.yaml")), budget=1)
    command, gigabytes, _ = whole_process([*COMMAND, "run", folder / "run.yaml"])
    return (function, from_yaml, command), min(spent), gigabytes


def _default_run(name, path, *flags):
    with tempfile.TemporaryDirectory() as folder:
        seconds, gigabytes, _ = whole_process([*COMMAND, "coarsen", path, *flags, "-o", f"{folder}/out"])
        result = cg.open_result(f"{folder}/out")
        stages, writing = result.report["seconds"], timed(lambda: result.save(f"{folder}/again"), 1)[0]
        return {
            "input": name,
            "nodes": len(result.nodes),
            "groups": result.size,
            "seconds": seconds,
            "load": stages["load"],
            "geometry": stages["geometry"],
            "partition": stages["partition"],
            "evaluate": stages["evaluate"],
            "write": writing,
            "of which report": timed(lambda: write_page(result, Path(folder, "page.html")), 1)[0],
            "report kB": round(Path(folder, "out/report.html").stat().st_size / 1e3),
            "peak GB": gigabytes,
        }


def defaults(seed):
    """The command under default settings, with its output folder"""
    for name, size in {
        "undirected/karate.mtx": 5,
        "directed/celegansneural.gml": 16,
        "undirected/4elt.graph": 200,
        "undirected/Email-Enron.txt.gz": 200,
        "directed/hep-th-new.net.gz": 16,
        "chains/hp35_contacts_microstates.txt.gz": 4,
        "undirected/road-NY.gr.xz": 200,
        "undirected/road-FLA.gr.xz": 200,
    }.items():
        yield _default_run(Path(name).name.split(".")[0], DATA / name, "--size", size)


def largest(seed):
    """3·10⁷ edges under default settings"""
    makers = {
        "mesh": lambda: inputs.mesh(10**7, seed),
        "power law": lambda: planted(2 * 10**6, 3 * 10**7, 16, 0.8, seed, directed=False, exponent=2.5)[0],
    }
    for name, make in makers.items():
        with tempfile.TemporaryDirectory() as folder:
            sp.save_npz(path := f"{folder}/graph.npz", make(), compressed=False)
            yield _default_run(name, path, "--size", 200)


def startup(seed):
    """Start-up, in seconds"""
    with tempfile.TemporaryDirectory() as folder:
        quickstart = [*COMMAND, "run", ROOT / "configs/quickstart.yaml", "-o", f"{folder}/out"]
        first, *later = (whole_process(quickstart, NUMBA_CACHE_DIR=f"{folder}/kernels")[0] for _ in range(4))
    helps = [whole_process([*COMMAND, "--help"])[0] for _ in range(5)]
    yield {"--help": min(helps), "quickstart, first run with compilation": first, "quickstart": min(later)}


TABLES = [startup, defaults, features, largest]
