"""Whole runs on the cluster against the same runs on the local backend."""

import numpy as np
import pandas as pd
import pytest
import yaml
from coarsegrain_dask import Dask, loading

import coarsegrain as cg
from coarsegrain.io import load
from coarsegrain.plugin import InputError, Load, blocks


def same_reduction(remote, whole, **settings):
    """The local backend, given the cluster's groups, must give the cluster's matrices."""
    settings |= {"partition": {"method": "given", "labels": remote.labels}}
    local = cg.coarsen(whole, **settings)
    assert np.array_equal(local.nodes, remote.nodes)
    for name in ("matrix", "graph"):
        assert getattr(remote, name).toarray() == pytest.approx(getattr(local, name).toarray(), 1e-7, 1e-10)


@pytest.mark.parametrize("structure", ["laplacian", "adjacency", "stochastic"])
def test_spectral_coarse_graining(cluster, planted, sharded, structure):
    pattern, whole = sharded(planted)
    settings = {"structure": structure, "geometry": {"method": "eigen", "count": 3}, "reduce": "galerkin"}
    remote = cg.coarsen(pattern, size=12, backend=cluster.backend(), **settings)
    local = cg.coarsen(whole, size=12, partition=remote.config["partition"], **settings)
    assert remote.report["eigenvalues"]["original"] == pytest.approx(
        local.report["eigenvalues"]["original"], 1e-6
    )
    assert remote.report["error"] == pytest.approx(local.report["error"], 0.02)
    same_reduction(remote, whole, **settings)


def test_a_laplacian_is_calibrated_there_by_default(cluster, planted, sharded):
    pattern, whole = sharded(planted)
    settings = {"geometry": {"count": 3}, "constraints": {"alone": [0, 1, 2]}}
    remote = cg.coarsen(pattern, size=15, backend=cluster.backend(), **settings)
    given = {"method": "given", "labels": remote.labels}
    local = cg.coarsen(whole, partition=given, reduce="calibrated", **settings)
    assert remote.report["chosen"]["reduce"] == "calibrated"
    assert remote.matrix.toarray() == pytest.approx(local.matrix.toarray(), rel=0.02)
    for section in ("behaviour", "groups"):
        for key, value in local.report[section].items():
            if key != "cooling":  # the curves of the picture
                assert remote.report[section][key] == pytest.approx(value, abs=0.01)


def test_a_chain_that_is_not_reversible(cluster, flows, sharded):
    pattern, whole = sharded(flows)
    settings = {"load": {"kind": "counts"}, "reduce": "galerkin"}
    remote = cg.coarsen(pattern, size=4, backend=cluster.backend(), **settings)
    walk = flows.pivot(index="source", columns="target", values="weight").fillna(0).to_numpy()
    values, vectors = np.linalg.eig((walk / walk.sum(axis=1, keepdims=True)).T)
    order = np.argsort(-abs(values))
    stationary = vectors[:, order[0]].real / vectors[:, order[0]].real.sum()
    assert remote.masses == pytest.approx(np.bincount(remote.labels, stationary), 1e-6)
    assert list(map(complex, remote.report["eigenvalues"]["original"])) == pytest.approx(
        values[order[1:4]], 1e-6
    )
    same_reduction(remote, whole, **settings)


def test_annealing(cluster, flows, sharded):
    pattern, whole = sharded(flows, "csv")
    remote, local = cg.coarsen(pattern, size=4, backend=cluster.backend()), cg.coarsen(whole, size=4)
    assert remote.report["chosen"] == local.report["chosen"]
    assert remote.report["chosen"]["partition"] == "annealing"
    assert 1 - remote.report["error"] == pytest.approx(1 - local.report["error"], 0.02)
    same_reduction(remote, whole)


def named(edges):
    return edges.assign(source="n" + edges.source.astype(str), target="n" + edges.target.astype(str))


def probabilities(edges, end):
    return edges.assign(weight=edges.weight / edges.groupby(end).weight.transform("sum"))


INPUTS = {
    "each pair once": lambda once, both: (once, {}),
    "text names": lambda once, both: (named(once), {}),
    "text in the last shard": lambda once, both: (pd.concat([once, named(once[:1])]), {}),
    "far numbers, no weights": lambda once, both: (once[["source", "target"]] * 10**9 - 7, {}),
    "repeats, zeros and loops": lambda once, both: (
        pd.concat(
            [once, once[:99], once[:9].assign(weight=0.0, source=700), once[:9].assign(target=once.source)]
        ),
        {},
    ),
    "directed": lambda once, both: (both, {}),
    "made undirected": lambda once, both: (both, {"directed": False}),
    "transitions in columns": lambda once, both: (probabilities(both, "target"), {}),
    "per cent": lambda once, both: (probabilities(both, "source").eval("weight = 100 * weight").round(2), {}),
    "two kinds": lambda once, both: (once, {"bipartite": True}),
    "signed": lambda once, both: (once.assign(weight=once.weight - 1), {}),
    "largest component": lambda once, both: (pd.concat([once[:500], once + 1000]), {"restrict": "largest"}),
    "node table": lambda once, both: (once, {"nodes": dict.fromkeys(range(610), 2.0)}),
}


@pytest.mark.parametrize("name", INPUTS)
def test_shards_give_the_graph_of_one_file(cluster, planted, flows, sharded, name):
    edges, options = INPUTS[name](planted.reset_index(drop=True), flows)
    pattern, whole = sharded(edges, "csv", 6)
    wanted, backend = load(Load(path=whole, **options)), Dask(client=cluster.client, blocks=3)
    with backend.session():
        found = backend.load(Load(path=pattern, **options), read_here=None)
        matrix = blocks.stack_rows(found.matrix, lambda block, start: block.toarray())
        assert found.matrix.nnz == wanted.matrix.nnz
    assert np.allclose(matrix, wanted.matrix.toarray(), 1e-14, 0)
    assert found.nodes.dtype == wanted.nodes.dtype and np.array_equal(found.nodes, wanted.nodes)
    assert (found.kind, found.directed, found.transposed) == (wanted.kind, wanted.directed, wanted.transposed)
    for fact in ("edges", "duplicates", "self_loops", "columns"):
        assert found.source[fact] == wanted.source[fact]
    assert bool(found.signed) == bool(wanted.signed)


def test_bad_shards_are_named(cluster, planted, sharded, tmp_path):
    pattern, _ = sharded(planted, "csv")
    (tmp_path / "part-1.csv").write_text("source,target,weight\n1,2,3\n2,3,1\n4,5,heavy\n")
    with pytest.raises(InputError, match=r"part-1.csv, line 4: the weight 'heavy'"):
        cg.coarsen(pattern, size=4, backend=cluster.backend())
    with pytest.raises(InputError, match="no file matches.*The workers read the files"):
        cg.coarsen(tmp_path / "*.parquet", size=4, backend=cluster.backend())


def test_a_client_stays_open_and_its_config_reruns(cluster, planted, sharded, tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "spread", None)  # the only way from the driver to the workers
    first = cg.coarsen(sharded(planted)[0], size=4, backend=cluster.client, output=tmp_path / "out")
    assert cluster.client.submit(abs, -1).result() == 1
    saved = tmp_path / "out/config.yaml"
    assert yaml.safe_load(saved.read_text())["backend"]["address"] == cluster.address
    assert np.array_equal(cg.run(saved).labels, first.labels)


def test_data_in_memory_replaces_the_shards_of_a_config(cluster, planted, sharded):
    config = {"load": sharded(planted[:50])[0], "size": 4, "backend": cluster.backend()}
    assert cg.run(config, planted).report["input"]["edges"] == len(planted)


@pytest.mark.parametrize(
    ("settings", "way_out"),
    [({"partition": "energy"}, "kmeans"), ({"geometry": {"near": 0.5}}, "eigen with its default options")],
)
def test_what_needs_the_whole_matrix_is_refused_before_connecting(settings, way_out):
    with pytest.raises(InputError, match=f"needs the whole matrix.*would fit: .*{way_out}"):
        cg.coarsen("absent.csv", size=4, backend="dask", **settings)


def test_a_sweep_keeps_the_runs_that_work(cluster, planted, sharded):
    config = {"load": sharded(planted)[0], "partition": "kmeans", "sweep": {"size": [4, 9999, 8]}}
    remote = cg.sweep(config, backend=cluster.backend())
    assert remote.failure.notna().tolist() == [False, True, False]
    assert remote.error[2] == cg.run(config, sweep=None, size=8).report["error"]
