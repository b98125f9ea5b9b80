"""Oversized input is refused before it is allocated, and reading stays light."""

import bz2
import gzip
import io
import lzma
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from tests.graphs import ROOT

UNDER_2_GB = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
from coarsegrain._util.errors import InputError
from coarsegrain._util.threads import using_threads
from coarsegrain.io import Load, load
for path in sys.argv[1:]:
    try:
        with using_threads(2):
            print(load(Load(path=path)).size)
    except InputError as refusal:
        print(refusal)
print("pandas" in sys.modules)
"""


def write_oversized(folder):
    """Small files that declare or unpack to gigabytes, each with the words of its refusal."""
    header, archive = io.BytesIO(), io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": (10**5, 10**5)}
    )
    np.savez(archive, format="coo", shape=[10**9, 10**9], data=[1.0], row=[0], col=[1])
    book = io.BytesIO()
    with zipfile.ZipFile(book, "w") as workbook:
        workbook.writestr("xl/sharedStrings.xml", "")
        workbook.filelist[0].file_size = 3 * 10**9
    cases = {
        "nodes.mtx": (
            b"%%MatrixMarket matrix coordinate real general\n1000000000 1000000000 1\n1 2 1\n",
            "GB is free",
        ),
        "more.mtx": (
            b"%%MatrixMarket matrix coordinate real general\n9999999999 9999999999 1\n1 2 1\n",
            "over the limit",
        ),
        "dense.mtx": (
            b"%%MatrixMarket matrix array real general\n1000000 1000000\n1\n",
            "entries are declared",
        ),
        "nodes.graph": (b"1000000000 1\n2\n1\n", "GB is free"),
        "nodes.gr": (b"p tw 1000000000 1\n1 2\n", "GB is free"),
        "nodes.net": (b"*Vertices 1000000000\n*Edges\n1 2\n", "GB is free"),
        "nodes.tra": (b"dtmc\n0 1000000000 1\n", "GB is free"),
        "dense.npy": (header.getvalue(), "GB is free"),
        "nodes.npz": (archive.getvalue(), "GB is free"),
        "book.xlsx": (book.getvalue(), "the most that can be read"),
        "edges.txt.gz": (gzip.compress(b"1 2\n" * 2**20) * 1000, "the most that can be read"),
        "edges.txt.xz": (lzma.compress(b"1 2\n" * 2**20) * 1000, "the most that can be read"),
        "edges.txt.bz2": (bz2.compress(b"1 2\n" * 2**18) * 4000, "the most that can be read"),
        "short lines.txt.gz": (gzip.compress(b"1 2\n" * 2**20) * 32, "GB is free"),
    }
    for name, (content, _) in cases.items():
        (folder / name).write_bytes(content)
    return {folder / name: words for name, (_, words) in cases.items()}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_under_a_limit_of_2_gb(tmp_path):
    oversized = write_oversized(tmp_path)
    (tmp_path / "sparse ids.csv").write_text("from,to,weight\n1,2000000000,2\n")
    (tmp_path / "ring.txt").write_text(
        "".join(f"n{node} n{(node + 1) % 100_000}\n" for node in range(100_000))
    )
    paths = [*oversized, tmp_path / "sparse ids.csv", tmp_path / "ring.txt"]
    lines = subprocess.check_output(
        [sys.executable, "-c", UNDER_2_GB, *paths], text=True, cwd=ROOT
    ).splitlines()
    for line, (path, words) in zip(lines, oversized.items(), strict=False):
        assert line.startswith(str(path)) and words in line
    assert lines[len(oversized) :] == ["2", "100000", "False"], "ordinary files load, and without pandas"
