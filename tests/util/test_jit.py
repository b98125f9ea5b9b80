"""Kernels under the conditions in which numba's defaults fail."""

import importlib
import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import pytest
from numba.core import caching

import coarsegrain as cg
from coarsegrain._util import jit
from coarsegrain._util.jit import kernel
from tests.graphs import grid, planted

GRAPHS = [grid(30, 20), planted(600, 6000, 4, 0.8, 0)[0]]


def labels(index):
    return cg.coarsen(GRAPHS[index], size=20).labels.tolist()


def test_concurrent_runs_agree_with_single_ones():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(labels, [0, 1, 0, 1])) == 2 * [labels(0), labels(1)]


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_process_runs_after_its_parent():
    expected = [labels(0), labels(1)]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.map_async(labels, [0, 1]).get(300) == expected


def test_a_kernel_compiles_where_no_cache_folder_is_writable(monkeypatch, caplog):
    def refuse(*_, **__):
        raise PermissionError

    def double(value):
        return 2 * value

    monkeypatch.setattr(caching.os, "makedirs", refuse)
    jit._announce.cache_clear()
    compiled = kernel(double)
    assert compiled(4) == 8 and compiled.stats.cache_path is None
    assert "NUMBA_CACHE_DIR" in caplog.text


CALLER = """
from typing import NamedTuple
import helper
from helper import OFFSET
from coarsegrain._util.jit import kernel

class Pair(NamedTuple):
    first: int; second: int

@kernel
def answer(pair):
    return helper.scale(pair.first) + OFFSET
"""
HELPER = """
from coarsegrain._util.jit import kernel
FACTOR, OFFSET = 2, 100

@kernel
def scale(value):
    return FACTOR * value
"""


@pytest.mark.parametrize(
    ("old", "new", "expected", "cached"),
    [
        ("FACTOR * value", "FACTOR + value", 105, False),
        ("= 2, 100", "= 3, 100", 109, False),
        ("= 2, 100", "= 2, 200", 206, False),
        ("first: int; second: int", "second: int; first: int", 110, False),
        ("@kernel", "UNUSED = 1\n@kernel", 106, True),
    ],
)
def test_the_cache_follows_exactly_what_a_kernel_depends_on(
    tmp_path, monkeypatch, caplog, old, new, expected, cached
):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(edit):
        for name, text in {"caller": CALLER, "helper": HELPER}.items():
            (tmp_path / f"{name}.py").write_text(edit(text))
        importlib.invalidate_caches()
        jit._announce.cache_clear()
        caplog.clear()
        caller = importlib.import_module("caller")
        outcome = caller.answer(caller.Pair(3, 5)), bool(caller.answer.stats.cache_hits)
        del sys.modules["caller"], sys.modules["helper"]
        assert ("is compiling" in caplog.text) != outcome[1]
        return outcome

    assert run(str) == (106, False)
    assert run(lambda text: text.replace(old, new)) == (expected, cached)


def tripler():
    """A new dispatcher of the same code, as a new process would make."""

    def triple(value):
        return 3 * value

    return kernel(triple)


@pytest.fixture
def entries(tmp_path, monkeypatch):
    """Lists the files of an empty cache."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return lambda: sorted(path for path in tmp_path.rglob("*") if path.is_file())


def flip_a_bit(contents):
    middle = len(contents) // 2
    return contents[:middle] + bytes([contents[middle] ^ 1]) + contents[middle + 1 :]


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda whole: whole[: len(whole) // 2], lambda whole: bytes(len(whole)), flip_a_bit],
    ids=["empty", "cut", "zeroed", "one bit"],
)
def test_a_damaged_entry_is_a_miss_and_is_replaced(entries, damage):
    tripler()(1)
    (path,) = entries()
    path.write_bytes(damage(path.read_bytes()))
    for is_hit in (False, True):
        triple = tripler()
        assert (triple(2), bool(triple.stats.cache_hits)) == (6, is_hit)


def test_another_cpu_never_gets_this_ones_code(entries, monkeypatch):
    first = tripler()
    first(1)
    (ours,) = entries()
    monkeypatch.setattr(type(first.targetctx.codegen()), "magic_tuple", lambda _: ("another", "cpu", ""))
    other = tripler()
    assert other(2) == 6 and not other.stats.cache_hits
    (theirs,) = set(entries()) - {ours}
    theirs.write_bytes(ours.read_bytes())
    again = tripler()
    assert again(2) == 6 and not again.stats.cache_hits


def test_a_failed_write_leaves_nothing_behind(entries, monkeypatch):
    def fill_the_disk(path, contents):
        with open(path, "wb") as file:
            file.write(contents[:100])
        raise OSError("no space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    assert tripler()(2) == 6
    assert entries() == []
