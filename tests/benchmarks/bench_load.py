"""Reading edge lists, beside pandas and SciPy."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from tests.benchmarks.harness import COMMAND, whole_process

CASES = {
    "integers, comma": {"text": False, "separator": ",", "weighted": False},
    "integers, space": {"text": False, "separator": " ", "weighted": False},
    "integers, tab, weights": {"text": False, "separator": "\t", "weighted": True},
    "text, comma": {"text": True, "separator": ",", "weighted": False},
}


def write_edges(path, edges, seed, text, separator, weighted):
    """Random pairs among a tenth as many nodes, in random order."""
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv

    rng = np.random.default_rng(seed)
    columns = [pa.array(end) for end in rng.integers(edges // 10, size=(2, edges))]
    if text:
        columns = [pc.binary_join_element_wise("user", end.cast(pa.string()), "_") for end in columns]
    if weighted:
        columns.append(pa.array(rng.uniform(0.1, 10, edges).round(4)))
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator, quoting_style="none")
    pyarrow.csv.write_csv(pa.table(columns, names=list("abc")[: len(columns)]), path, options)


def with_pandas(path, separator):
    """The least that gives a CSR matrix: integers are used as indices, and no direction is worked out."""
    import pandas as pd

    def read():
        frame = pd.read_csv(path, sep=separator, header=None)
        ends = frame[0].to_numpy(), frame[1].to_numpy()
        if ends[0].dtype == object:
            ends = tuple(np.split(pd.factorize(np.concatenate(ends))[0], 2))
        size = max(ends[0].max(), ends[1].max()) + 1
        weights = frame[2].to_numpy() if 2 in frame else np.ones(len(frame))
        return sp.csr_array((weights, ends), shape=(size, size))

    return read


def with_coarsegrain(path, separator):
    from coarsegrain._util.threads import using_threads
    from coarsegrain.core.registry import registry
    from coarsegrain.io import Load, load

    registry()

    def read():
        with using_threads():
            return load(Load(path=path)).matrix

    return read


def measured(reader, path, separator, repeats=3):
    """The least seconds of the call, peak gigabytes and total weight, each run in a new process."""
    command = [sys.executable, "-m", "tests.benchmarks.bench_load", reader.__name__, path, separator]
    runs = [whole_process(command) for _ in range(repeats)]
    seconds, total = min(json.loads(output) for _, _, output in runs)
    return seconds, min(peak for _, peak, _ in runs), total


def edge_lists(seed):
    """Reading an edge list into a sparse matrix"""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "edges.txt"
        for name, case in CASES.items():
            write_edges(path, 10**6, seed, **case)
            small = measured(with_coarsegrain, path, case["separator"])
            write_edges(path, 10**7, seed, **case)
            repeats = 2 if case["text"] else 3
            ours, theirs = (
                measured(each, path, case["separator"], repeats) for each in (with_coarsegrain, with_pandas)
            )
            assert np.isclose(ours[2], theirs[2], rtol=1e-9)
            yield {
                "10⁷ edges": name,
                "coarsegrain s": ours[0],
                "pandas + SciPy s": theirs[0],
                "speed-up": theirs[0] / ours[0],
                "coarsegrain GB": ours[1],
                "pandas + SciPy GB": theirs[1],
                "time over that of 10⁶": ours[0] / small[0],
                "memory over that of 10⁶": ours[1] / small[1],
            }


def refusals(seed):
    """Refusing oversized input under `ulimit -v` of 2 GB, as a whole process"""
    from tests.io.test_limits import write_oversized

    with tempfile.TemporaryDirectory() as folder:
        for path, words in write_oversized(Path(folder)).items():
            limited = ["sh", "-c", f'ulimit -v {2 << 20} && exec "$@"', "sh", *COMMAND]
            start = time.perf_counter()
            outcome = subprocess.run(
                [*limited, "coarsen", path, "--size", "2", "-o", f"{folder}/out"],
                capture_output=True,
                text=True,
            )
            seconds = time.perf_counter() - start
            assert outcome.returncode == 2 and words in outcome.stderr, outcome.stderr
            yield {"file": path.name, "bytes": path.stat().st_size, "seconds": seconds}


TABLES = [edge_lists, refusals]

if __name__ == "__main__":
    call = globals()[sys.argv[1]](*sys.argv[2:])
    start = time.perf_counter()
    matrix = call()
    print(json.dumps([time.perf_counter() - start, matrix.sum()]))
