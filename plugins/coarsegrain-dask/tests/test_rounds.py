"""The default run of a mesh and of a social graph: a few rounds, each of which survives a worker."""

import numpy as np
import pandas as pd
import pytest
from coarsegrain_dask.matrix import DaskMatrix
from coarsegrain_dask.states import DaskStates

import coarsegrain as cg


@pytest.fixture
def mesh():
    """The edges of a 120 × 105 grid, whose nodes are numbered at random."""
    names = np.random.default_rng(0).permutation(120 * 105).reshape(120, 105)
    ends = [np.r_[names[:-1].ravel(), names[:, :-1].ravel()], np.r_[names[1:].ravel(), names[:, 1:].ravel()]]
    return pd.DataFrame({"source": ends[0], "target": ends[1]})


def rounds_counted(monkeypatch, action=lambda name: None):
    """The list of the rounds after loading. `action` runs before each."""
    rounds = []

    def counting(original):
        def counted(self, *arguments, **options):
            name = next(each.__name__ for each in arguments if callable(each))
            if rounds or name == "_laplacian":
                rounds.append(name)
                action(name)
            return original(self, *arguments, **options)

        return counted

    for name in ("map_rows", "sum_rows", "transform", "states_of"):
        monkeypatch.setattr(DaskMatrix, name, counting(getattr(DaskMatrix, name)))
    monkeypatch.setattr(DaskStates, "map", counting(DaskStates.map))
    return rounds


def test_a_mesh_gets_the_local_result_in_ten_rounds(cluster, mesh, sharded, monkeypatch):
    pattern, whole = sharded(mesh)
    rounds = rounds_counted(monkeypatch)
    remote, local = cg.coarsen(pattern, size=50, backend=cluster.backend()), cg.coarsen(whole, size=50)
    assert remote.report["chosen"] == local.report["chosen"]
    assert remote.report["geometry"]["solver"] == "elimination"
    assert len(rounds) <= 10, rounds
    assert np.array_equal(remote.labels, local.labels)
    assert remote.matrix.toarray() == pytest.approx(local.matrix.toarray(), rel=1e-6)
    assert remote.report["verdict"]["grade"] == local.report["verdict"]["grade"]


@pytest.mark.parametrize("moment", ["eliminate", "residual_left", "summarise"])
def test_a_worker_that_is_killed_in_a_round_changes_nothing(cluster, mesh, sharded, monkeypatch, moment):
    pattern, _ = sharded(mesh)
    calm = cg.coarsen(pattern, size=50, backend=cluster.backend())
    rounds_counted(monkeypatch, lambda name: name == moment and cluster.kill_worker())
    troubled = cg.coarsen(pattern, size=50, backend=cluster.backend())
    assert len(cluster.client.nthreads()) == 1
    assert np.array_equal(troubled.labels, calm.labels)
    assert np.array_equal(troubled.matrix.toarray(), calm.matrix.toarray())


def test_a_social_graph_gets_the_local_communities(cluster, planted, sharded):
    pattern, whole = sharded(planted)
    remote, local = cg.coarsen(pattern, size=8, backend=cluster.backend()), cg.coarsen(whole, size=8)
    assert remote.report["verdict"]["purpose"] == local.report["verdict"]["purpose"] == "communities"
    assert np.array_equal(remote.labels, local.labels)
    assert remote.matrix.toarray() == pytest.approx(local.matrix.toarray())
    assert remote.report["walkers"]["misplaced"] == pytest.approx(local.report["walkers"]["misplaced"], 1e-3)


def test_workers_that_contract_a_social_graph_may_die(cluster, planted, sharded, monkeypatch):
    pattern, whole = sharded(planted)
    monkeypatch.setattr("coarsegrain.multilevel.regions.sharded.LEAST_ENTRIES", 0)
    calm, local = cg.coarsen(pattern, size=4, backend=cluster.backend()), cg.coarsen(whole, size=4)
    assert calm.report["groups"]["modularity"] > 0.97 * local.report["groups"]["modularity"]
    assert calm.report["groups"]["connected_share"] == 1

    def kill_in_the_second_round(name):
        if name == "_moves" and rounds.count(name) == 2:
            cluster.kill_worker()

    rounds = rounds_counted(monkeypatch, kill_in_the_second_round)
    assert np.array_equal(cg.coarsen(pattern, size=4, backend=cluster.backend()).labels, calm.labels)
    assert len(cluster.client.nthreads()) == 1
