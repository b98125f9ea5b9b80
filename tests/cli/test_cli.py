import json
import subprocess
import sys

import pytest

from tests.command import command
from tests.graphs import DATA, ROOT, needs_data

EDGES = ROOT / "configs/data/les-miserables.csv"


def test_a_run_says_what_it_read_chose_and_moved(tmp_path):
    outcome = command("coarsen", EDGES, "--size", 10, "-o", tmp_path / "out")
    assert outcome.status == 0
    for words in (
        "77 nodes, 254 edges",
        "structure laplacian",
        "partition regions",
        "to 10 groups",
        "Eigenvalue",
    ):
        assert words in outcome.out
    files = "config.yaml edges.csv group_table.csv groups.csv reduced.graphml reduced.mtx"
    files += " report.html report.json result.npz"
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == files.split()


@pytest.mark.parametrize(
    "flags, words",
    [
        (["--ratio", 0.2], "to 15 groups"),
        (["--size", "5,20"], "Error by size  5:"),
        (["--size", 5, "--directed"], "partition annealing"),
        (["--size", 5, "--set", "geometry.count=1", "--set", "partition=optimal"], "partition optimal"),
        (
            ["--set", "partition.connected=true", "--set", "partition=energy", "--set", "size=7"],
            "to 7 groups",
        ),
    ],
)
def test_flags(flags, words):
    assert words in command("coarsen", EDGES, *flags).out


@pytest.mark.parametrize(
    "arguments, words",
    [
        ([EDGES], "size, ratio or tolerance"),
        ([EDGES, "--size", 78], "above the 77 nodes"),
        ([EDGES, "--size", 0], "size: should be greater than 0"),
        ([EDGES, "--size", 5, "--ratio", 0.5], "only one"),
        ([EDGES, "--size", 5, "--set", "count"], "KEY=VALUE"),
        (["absent.csv", "--size", 5], "absent.csv"),
    ],
)
def test_bad_input_is_one_line_and_status_2(arguments, words):
    outcome = command("coarsen", *arguments)
    assert outcome.status == 2 and words in outcome.err and outcome.err.count("\n") == 1


def test_inspect():
    facts = json.loads(command("inspect", EDGES, "--json").out)
    assert (facts["nodes"], facts["edges"], facts["directed"], facts["components"]) == (77, 254, False, 1)
    assert len(facts["spectrum"]) >= 10 and facts["suggested_sizes"]
    assert "suggested sizes" in command("inspect", EDGES).out


def test_plugins_lists_and_describes():
    assert "intervals-kmeans" in command("plugins").out
    assert "count: integer" in command("plugins", "eigen").out
    assert "did you mean 'eigen'" in command("plugins", "eigem").err


def test_help_and_import_load_nothing_heavy():
    script = (
        "import sys, coarsegrain.cli; print({'numba', 'pandas', 'matplotlib', 'numpy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True, cwd=ROOT) == "set()\n"


@pytest.mark.parametrize("direction", ["--undirected", "--directed"])
def test_two_processes_write_the_same_groups(tmp_path, direction):
    arguments = ["coarsen", EDGES, "--size", "9", direction, "-o"]
    command(*arguments, tmp_path / "a")
    other = [sys.executable, "-m", "coarsegrain", *arguments, tmp_path / "b", "--set", "backend.threads=1"]
    subprocess.run(other, check=True, cwd=ROOT, capture_output=True)
    assert (tmp_path / "a/groups.csv").read_bytes() == (tmp_path / "b/groups.csv").read_bytes()


@needs_data
def test_a_signed_matrix_is_refused_where_the_structure_forbids_it():
    outcome = command("coarsen", DATA / "formats/west0067.mtx", "--size", 5, "--set", "structure=laplacian")
    assert outcome.status == 2
    assert "west0067.mtx" in outcome.err and "non-negative" in outcome.err and "matrix" in outcome.err
