"""Limits on the address space, and a container's on memory and CPU."""

import subprocess
import sys
from types import SimpleNamespace

import proclimits
import pytest

from coarsegrain._util import threads
from coarsegrain._util.errors import InputError
from coarsegrain._util.memory import require_memory
from tests.graphs import ROOT

INPUT = "configs/data/les-miserables.csv"
ENTRIES = {
    "command": ["-m", "coarsegrain", "coarsen", INPUT, "--size", "5"],
    "function": ["-c", f"import coarsegrain as cg; cg.coarsen({INPUT!r}, size=5)"],
}


def under_limit(megabytes, entry):
    command = ["sh", "-c", f'ulimit -v {megabytes << 10} && exec "$@"', "sh", sys.executable, *ENTRIES[entry]]
    return subprocess.run(command, capture_output=True, text=True, cwd=ROOT, timeout=600)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
@pytest.mark.parametrize("megabytes", [300, 550, 800])
def test_too_little_address_space_is_one_message(megabytes):
    done = under_limit(megabytes, "command")
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and "MB of memory" in done.stderr
    assert "InputError: a run needs" in under_limit(megabytes, "function").stderr


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_just_enough_address_space():
    assert under_limit(950, "command").returncode == 0


def test_fewer_threads_start_where_address_space_is_short(monkeypatch):
    for room, count in [(None, 8), (500 << 20, 1), (2 << 30, 3), (1 << 40, 8)]:
        monkeypatch.setattr(threads, "address_room", lambda room=room: room)
        with threads.using_threads(8):
            assert threads.thread_count() == count


def test_the_limits_of_a_container_count(monkeypatch):
    monkeypatch.setattr(proclimits, "get_cpu_limit", lambda: 0.5)
    monkeypatch.setattr(proclimits, "get_memory_budget", lambda: SimpleNamespace(available=10**8))
    assert threads.usable_cores() == 1
    with pytest.raises(InputError, match="0.1 GB is free"):
        require_memory(2e8, "a step", "free some")
