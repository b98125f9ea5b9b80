"""A real `dask scheduler` with two `dask worker` processes, on loopback."""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager

import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def dask_command(folder, *words, **environment):
    with (folder / "log").open("a") as log:
        command = [sys.executable, "-m", "dask", *words, *LOOPBACK]
        process = psutil.Popen(command, cwd=folder, stdout=log, stderr=log, env=os.environ | environment)
    try:
        yield process
    finally:
        if process.poll() is None:
            for each in [process, *process.children(recursive=True)]:
                each.kill()
        process.wait()


class Deployment(ExitStack):
    """Workers have no nanny, so one that is killed stays dead."""

    def __init__(self, folder, *scheduler_options, security=None):
        super().__init__()
        self.folder, self.workers, file = folder, [], folder / "scheduler.json"
        words = ["scheduler", "--port", "0", "--scheduler-file", str(file), *scheduler_options]
        self.scheduler = self.enter_context(dask_command(folder, *words))
        while not (file.exists() and file.read_text().endswith("}")):
            if self.scheduler.poll() is not None:
                raise subprocess.SubprocessError((folder / "log").read_text())
            time.sleep(0.05)
        self.address = json.loads(file.read_text())["address"]
        self.client = Client(self.address, set_as_default=False, security=security, timeout=300)
        self.callback(self.client.close, timeout=2)

    def scale(self, count, *options, **environment):
        self.workers = [each for each in self.workers if each.poll() is None]
        words = ["worker", self.address, "--no-nanny", "--nthreads", "1", "--local-directory", ".", *options]
        while len(self.workers) < count:
            self.workers.append(self.enter_context(dask_command(self.folder, *words, **environment)))
        while len(self.client.nthreads()) != count:
            assert all(each.poll() is None for each in self.workers), (self.folder / "log").read_text()
            time.sleep(0.05)
        return self

    def kill_worker(self):
        """It hangs first, so that it dies with the driver's next request unanswered."""
        victim = self.workers.pop()
        victim.suspend()
        threading.Timer(0.3, victim.kill).start()

    def backend(self, **options):
        return {"method": "dask", "address": self.address, "blocks": 3, "timeout": 300, **options}


@pytest.fixture(scope="session")
def deployment(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("cluster")) as running:
        yield running


@pytest.fixture
def cluster(deployment):
    return deployment.scale(2)


@pytest.fixture
def deploy(tmp_path):
    """Starts a scheduler for this test alone."""
    with ExitStack() as stack:
        yield lambda *options, **more: stack.enter_context(Deployment(tmp_path, *options, **more))


@pytest.fixture
def planted():
    """Weighted edges among 600 nodes in 4 groups, with each pair in at most one direction."""
    rng = np.random.default_rng(0)
    first, second = np.triu_indices(600, 1)
    kept = rng.random(len(first)) < np.where(first % 4 == second % 4, 0.15, 0.004)
    edges = pd.DataFrame({"source": first[kept], "target": second[kept]})
    return edges.assign(weight=rng.uniform(0.5, 2, len(edges))).sample(frac=1, random_state=0)


@pytest.fixture
def flows(planted):
    """A directed graph on the same groups, whose walk is irreducible and not reversible."""
    back = planted.rename(columns={"source": "target", "target": "source"}).assign(weight=0.7)
    return pd.concat([planted, back])


@pytest.fixture
def sharded(tmp_path):
    """Writes edges as shards and as one file, and gives the pattern and that file."""

    def write(edges, suffix="parquet", count=3):
        def save(frame, name):
            getattr(frame, f"to_{suffix}")(tmp_path / f"{name}.{suffix}", index=False)

        for number, rows in enumerate(np.array_split(np.arange(len(edges)), count)):
            save(edges.iloc[rows], f"part-{number}")
        save(edges, "whole")
        return tmp_path / f"part-*.{suffix}", tmp_path / f"whole.{suffix}"

    return write
