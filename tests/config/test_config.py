import codecs
import json

import jsonschema
import numpy as np
import pytest
import scipy.sparse as sp
import yaml
from hypothesis import given
from hypothesis import strategies as st

import coarsegrain as cg
from coarsegrain.config.source import Settings
from coarsegrain.config.yaml import parse_yaml, yaml_text
from tests.command import command
from tests.graphs import ROOT, random_graph

UNDIRECTED, DIRECTED = random_graph(30), random_graph(30, directed=True)
CHAIN = sp.diags_array(1 / DIRECTED.sum(axis=1)) @ DIRECTED


def config_of(tmp_path, text):
    path = tmp_path / "run.yaml"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return Settings.read(path).config()


@pytest.mark.parametrize(
    "text, message",
    [
        ("size: 3\npartition: optimle", r"line 2: partition: .*did you mean 'optimal'.*annealing, energy"),
        (
            "size: 3\ngeometry:\n  method: eigen\n  cuont: 2",
            r"line 4: geometry.cuont: .*choose from count, ranks",
        ),
        (
            "size: 3\ngeometry: {method: eigen, side: up}",
            r"line 2: geometry.side: should be 'right' or 'left'",
        ),
        ("size: 3\ngeometry:\n  method: rows\n  distance: cosine", r"line 4: geometry.distance: .*euclidean"),
        ("size: 3\nevaluate:\n- structure\n- nothing", r"line 4: evaluate.1: unknown name 'nothing'"),
        ("Size: 3", r"line 1: Size: .*did you mean 'size'"),
        ("size: [3, -1]", r"line 1: size.1: should be greater than 0"),
        ("size: true", r"line 1: size: give a number"),
        ("size: 3\nsize: 4", r"line 2: 'size' is also on line 1"),
        ("size: 3\nratio: 0.1", r"line 2: ratio: give only one"),
        ("partition: given", r"line 1: partition: the option 'labels' is required"),
        ("size: 3\ngeometry: rows\npartition: energy", r"line 3: .*needs eigenpairs.*would fit: annealing"),
        ("size: [3", r"line \d: not valid YAML"),
        ("- 3", r"a config is a mapping"),
        ("", r"a config is a mapping"),
        ("size: !!python/object/apply:os.getpid []", r"line 1: size"),
        ("size: " + "[" * 40 + "]" * 40, r"nest 32 levels"),
        ("size: " + "[" * 100_000, r"nest"),
        ("size: &a [*a]", r"expands past"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(12)),
            r"expands past",
        ),
        ("#" * (5 << 20), r"may hold 4 MB"),
    ],
    ids=lambda value: value[:30],
)
def test_an_error_names_the_file_line_key_and_choices(tmp_path, text, message):
    with pytest.raises(cg.ConfigError, match=rf"run\.yaml.*{message}"):
        config_of(tmp_path, text)


def test_scalars_mean_what_they_seem_to(tmp_path):
    assert config_of(tmp_path, "tolerance: 1e-3").tolerance == 0.001
    assert config_of(tmp_path, "size: 010").size == 10
    config = config_of(tmp_path, "size: 3\nload: {path: no, directed: no}")
    assert config.load.path == tmp_path / "no" and config.load.directed is False


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_encodings(tmp_path, encoding):
    assert config_of(tmp_path, codecs.encode("# é\r\nsize: 3\r\n", encoding)).size == 3


@given(st.lists(st.text() | st.integers(-(10**17), 10**17) | st.sampled_from(["nULL", "1.50", "007", "1e3"])))
def test_saved_values_read_back(values):
    assert parse_yaml(yaml_text({"a": values}), "")[0] == {"a": values}


def test_overrides_replace_the_size_and_resolve_paths_from_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ring.csv").write_text("a,b\nb,c\nc,d\nd,a\n")
    outcome = command(
        "run", ROOT / "configs/quickstart.yaml", "--set", "ratio=0.5", "--set", "load=ring.csv", "-o", "o"
    )
    assert outcome.status == 0 and cg.open_result(tmp_path / "o").size == 2


@pytest.mark.parametrize(
    "data, settings, chosen",
    [
        (UNDIRECTED, {}, "laplacian eigen regions structural calibrated"),
        (UNDIRECTED, {"partition": "energy"}, "laplacian eigen energy structural galerkin"),
        (UNDIRECTED, {"reduce": "galerkin"}, "laplacian eigen energy structural galerkin"),
        (DIRECTED, {}, "adjacency rows annealing mean galerkin"),
        (CHAIN, {}, "stochastic eigen metastable structural calibrated"),
        (CHAIN - sp.eye_array(30), {}, "generator eigen metastable structural calibrated"),
        (DIRECTED - 2 * DIRECTED.T, {}, "matrix eigen kmeans structural galerkin"),
        (UNDIRECTED, {"geometry": "rows"}, "adjacency rows annealing mean galerkin"),
        (UNDIRECTED, {"structure": "adjacency"}, "adjacency eigen kmeans structural galerkin"),
        (UNDIRECTED, {"reduce": "calibrated"}, "laplacian eigen regions structural calibrated"),
        (DIRECTED, {"structure": "laplacian"}, "laplacian eigen kmeans structural galerkin"),
        (DIRECTED, {"partition": "optimal"}, "adjacency eigen optimal structural galerkin"),
    ],
)
def test_defaults_follow_the_input_and_the_users_choices(data, settings, chosen):
    assert list(cg.coarsen(data, size=4, **settings).report["chosen"].values()) == chosen.split()


@pytest.mark.parametrize(
    "data, settings, count",
    [
        (UNDIRECTED, {"size": 11}, 3),
        (UNDIRECTED, {"size": np.int64(11), "partition": "optimal"}, 1),
        (UNDIRECTED, {"tolerance": 0.5}, 10),
        (CHAIN, {"size": 5}, 4),
    ],
)
def test_the_default_count(data, settings, count):
    assert cg.coarsen(data, **settings).config["geometry"]["count"] == count


def test_the_schema_accepts_our_configs_and_refuses_mistakes():
    validator = jsonschema.Draft202012Validator(json.loads(command("schema").out))
    validator.check_schema(validator.schema)
    for path in ROOT.glob("configs/*.yaml"):
        validator.validate(yaml.safe_load(path.read_text("utf-8")))
    validator.validate(cg.coarsen(DIRECTED, size=3).config)
    validator.validate({"geometry": {"method": "eigen", "near": [0.5, "1+2j"]}, "evaluate": "bounds"})
    for mistake in ({"partition": "optimle"}, {"geometry": {"method": "rows", "count": 2}}, {"size": 0}):
        assert not validator.is_valid(mistake)


@pytest.mark.parametrize(
    "text, cause",
    [
        ("geometry:\n\tcount: 3\n", "line 2 has a tab"),
        ("size:\xa03\nseed: 1\n", "line 1 has a no-break space"),
    ],
)
def test_blanks_that_break_yaml_are_named(tmp_path, text, cause):
    (tmp_path / "run.yaml").write_text(text, "utf-8")
    with pytest.raises(cg.ConfigError, match=cause):
        cg.run(tmp_path / "run.yaml")
