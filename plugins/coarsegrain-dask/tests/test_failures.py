"""Dead workers, absent schedulers and mismatched software."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from itertools import count

import coarsegrain_dask
import dask
import numpy as np
import psutil
import pytest
from coarsegrain_dask import Dask, loading
from coarsegrain_dask.cluster import Cluster, ClusterError
from distributed import LocalCluster, Security

import coarsegrain as cg
from coarsegrain.plugin import InputError

PLUGIN = """
from coarsegrain.plugin import Laplacian

class Homely(Laplacian):
    name = "homely"
"""


def before_call(monkeypatch, owner, name, number, action):
    original, calls = getattr(owner, name), count(1)

    def patched(*arguments):
        if next(calls) == number:
            action()
        return original(*arguments)

    monkeypatch.setattr(owner, name, patched)


@pytest.mark.parametrize("moment", ["loading", "eigen", "annealing"])
def test_a_killed_worker_does_not_change_the_result(cluster, planted, flows, sharded, monkeypatch, moment):
    # Blocks of data in memory cannot be read again from files.
    data = planted if moment == "eigen" else sharded(flows if moment == "annealing" else planted)[0]
    settings = {
        "size": 4,
        "backend": cluster.backend(),
        "geometry": "rows" if moment == "annealing" else "eigen",
    }
    calm = cg.coarsen(data, **settings)
    where = (loading, "shuffled", 1) if moment == "loading" else (Cluster, "ask", 12)
    before_call(monkeypatch, *where, cluster.kill_worker)
    troubled = cg.coarsen(data, **settings)
    assert len(cluster.client.nthreads()) == 1
    assert np.array_equal(troubled.labels, calm.labels) and troubled.report["error"] == calm.report["error"]
    assert np.array_equal(troubled.matrix.toarray(), calm.matrix.toarray())


def test_a_cluster_that_falls_apart(deploy, planted, monkeypatch, tmp_path):
    def run(item):
        if item == "fatal" and not (tmp_path / "killed").exists():  # once, since no nanny restarts workers
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return item + 1

    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "0")
    cluster = deploy()
    with pytest.raises(ClusterError, match="has had no worker"):
        cg.coarsen(planted, size=4, backend=cluster.backend(patience=0.1))
    fatal, *others = Dask(client=cluster.scale(2).client).map(run, ["fatal", *range(8)])
    assert isinstance(fatal, Exception) and others == list(range(1, 9))
    before_call(monkeypatch, Cluster, "ask", 3, cluster.scheduler.kill)
    with pytest.raises(ClusterError, match="connection to the Dask scheduler was lost"):
        cg.coarsen(planted, size=4, backend=cluster.backend(timeout=5))


def test_an_adaptive_cluster_gets_its_first_worker(planted, tmp_path):
    quiet = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with LocalCluster(
        n_workers=0, threads_per_worker=1, processes=False, protocol="tcp", local_directory=tmp_path, **quiet
    ) as local:
        local.adapt(minimum=0, maximum=1, interval="100ms")
        backend = {"method": "dask", "address": local.scheduler_address, "timeout": 300}
        assert cg.coarsen(planted, size=4, backend=backend).report["size"] == 4


def test_a_scheduler_with_an_idle_timeout_outlasts_work_that_bypasses_it(deploy, planted, monkeypatch):
    cluster = deploy().scale(1)

    def pause():
        def impatient(dask_scheduler):
            dask_scheduler.idle_timeout = 2

        cluster.client.run_on_scheduler(impatient)
        time.sleep(4)

    before_call(monkeypatch, Cluster, "ask", 12, pause)
    assert cg.coarsen(planted, size=4, backend=cluster.backend()).report["size"] == 4
    cluster.scheduler.wait(60)  # and it closes once the run is over


def test_a_worker_that_joins_later_is_checked_too(deploy, planted, monkeypatch, tmp_path):
    (tmp_path / "older.py").write_text("import coarsegrain\ncoarsegrain.__version__ = '0.0.1'\n")
    cluster = deploy().scale(1)
    before_call(
        monkeypatch, Cluster, "gather", 2, lambda: cluster.scale(2, "--preload", str(tmp_path / "older.py"))
    )
    with pytest.raises(InputError, match=r"the worker \S+ has coarsegrain 0.0.1; install"):
        cg.coarsen(planted, size=4, backend=cluster.backend())


def test_an_unreachable_scheduler(planted):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        before = set(threading.enumerate())
        with pytest.raises(InputError, match=f"no Dask scheduler answers at {address}"):
            cg.coarsen(planted, size=4, backend={"method": "dask", "address": address, "timeout": 0.3})
        assert "IO loop" not in [thread.name for thread in set(threading.enumerate()) - before]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"address": "carrier-pigeon://127.0.0.1:1"}, "cannot be used"),
        ({"address": "tcp://127.0.0.1:1", "workers": 2}, "backend.workers: a running cluster has its own"),
        ({"client": "mine"}, "give a distributed.Client"),
        ({"memory_limit": "plenty"}, "backend.memory_limit"),
    ],
)
def test_bad_options(planted, options, message):
    with pytest.raises(InputError, match=message):
        cg.coarsen(planted, size=4, backend={"method": "dask", **options})


def test_a_plugin_that_the_workers_lack_is_reported_before_loading(cluster, tmp_path, monkeypatch):
    (tmp_path / "only_here.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match=r"the worker tcp://\S+ cannot import only_here; install"):
        cg.coarsen("absent.csv", size=4, structure=__import__("only_here").Homely, backend=cluster.backend())


@pytest.mark.parametrize("module", [cg, coarsegrain_dask])
def test_another_version_on_the_workers(cluster, module, monkeypatch):
    message = rf"the worker \S+ has coarsegrain\S* {module.__version__}; install coarsegrain\S* 9.9 there"
    monkeypatch.setattr(module, "__version__", "9.9")
    with pytest.raises(InputError, match=message):
        cg.coarsen("absent.csv", size=4, backend=cluster.backend())


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl makes the certificate")
def test_tls_settings_apply(deploy, planted, tmp_path):
    pem = tmp_path / "cluster.pem"
    make = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
    pem.write_bytes(subprocess.run([*make, "-keyout", "-"], capture_output=True, check=True).stdout)
    credentials = Security(tls_ca_file=str(pem), tls_client_cert=str(pem), require_encryption=True)
    flags = ["--tls-ca-file", str(pem), "--tls-cert", str(pem), "--protocol", "tls"]
    cluster = deploy(*flags, security=credentials).scale(1, *flags)
    with pytest.raises(InputError, match="TLS"):
        cg.coarsen(planted, size=4, backend=cluster.backend())
    with dask.config.set(
        {"distributed.comm.tls.ca-file": str(pem), "distributed.comm.tls.client.cert": str(pem)}
    ):
        assert cg.coarsen(planted, size=4, backend=cluster.backend()).report["size"] == 4


SCRIPT = """
import sys
import coarsegrain as cg
import psutil
from coarsegrain.plugin import Evaluator

class Listeners(Evaluator):
    name, blockwise = "listeners", True

    def evaluate(self, reduction):
        family = psutil.Process().children(recursive=True)
        sockets = [each for process in family for each in process.net_connections()]
        print(*{each.laddr.ip for each in sockets if each.status == "LISTEN"})
        print(*(process.pid for process in family))
        return {}

cg.coarsen(sys.argv[1], size=4, partition="kmeans")
assert "dask" not in sys.modules
result = cg.coarsen(sys.argv[1], size=4, backend={"method": "dask", "workers": 1}, evaluate=Listeners)
print(result.report["size"])
"""


def test_a_script_without_a_main_guard_gets_a_cluster_on_loopback(planted, sharded, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, tmp_path / "script.py", sharded(planted)[0]]
    done = subprocess.run(command, capture_output=True, text=True)
    complaints = [line for line in done.stderr.splitlines() if "is compiling its kernels" not in line]
    assert (done.returncode, complaints) == (0, [])
    addresses, family, last = done.stdout.splitlines()
    assert (addresses, last) == ("127.0.0.1", "4")
    survivors = [psutil.Process(pid) for pid in map(int, family.split()) if psutil.pid_exists(pid)]
    _, alive = psutil.wait_procs(survivors, timeout=3)
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in alive)
