"""A cluster on this machine.

It lives in a process of its own, so the user's script is never imported again and needs no `__main__` guard.
That process ends when its standard input closes, which it does however the driver ends.
"""

import json
import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dask
from dask.system import CPU_COUNT
from distributed import LocalCluster

from coarsegrain.plugin import CoarsegrainError

LOOPBACK = "127.0.0.1"
# Dask always opens an HTTP port for each process. These have no pages.
_NO_PAGES: dict[str, Any] = {"distributed.scheduler.http.routes": [], "distributed.worker.http.routes": []}
_READY = "scheduler at "


@contextmanager
def local_cluster(workers: int | None, threads: int | None, memory_limit: int | None) -> Iterator[str]:
    """The address of a new scheduler, whose workers have joined."""
    options = {
        "n_workers": workers or max(1, CPU_COUNT // (threads or 1)),
        "threads_per_worker": threads or 1,
        "memory_limit": memory_limit or "auto",
    }
    inherited = {
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        "DASK_INTERNAL_INHERIT_CONFIG": dask.config.serialize(dask.config.config),
    }
    command = [sys.executable, "-P", "-m", __name__, json.dumps(options)]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        # In a process group of its own, Ctrl-C reaches only the driver, which then stops it in order.
        subprocess.Popen(command, env=os.environ | inherited, stderr=log, process_group=0, **pipes) as host,
    ):
        for line in host.stdout or ():
            if line.startswith(_READY):
                yield line.removeprefix(_READY).strip()
                return
        log.seek(0)
        cause = log.read().strip().rpartition("\n")[2]
        raise CoarsegrainError(f"the local cluster did not start: {cause}")


def _host(options: dict[str, Any]) -> None:
    announce = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # nobody reads what the workers print, and a full pipe would stop them
    with (
        dask.config.set(_NO_PAGES),
        tempfile.TemporaryDirectory(
            prefix="coarsegrain-", dir=dask.config.get("temporary-directory")
        ) as spill,
        LocalCluster(
            host=LOOPBACK,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": f"{LOOPBACK}:0"},
            local_directory=spill,
            silence_logs=logging.ERROR,
            **options,
        ) as cluster,
    ):
        print(_READY + cluster.scheduler_address, file=announce, flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    _host(json.loads(sys.argv[1]))
