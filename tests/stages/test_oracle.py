"""Agreement with the SCG authors' implementation in igraph."""

import json

import numpy as np
import pytest

import coarsegrain as cg
from coarsegrain.core.data import Geometry, Task
from coarsegrain.core.distance import Euclidean
from coarsegrain.core.stages import Partitioner
from tests.graphs import ROOT, same_partition

ORACLE = json.loads((ROOT / "tests/oracle/scg_cases.json").read_text())
METHODS = {"optimum": "optimal", "interv": "intervals", "interv_km": "intervals-kmeans", "exact_scg": "exact"}
STRUCTURES = {"symmetric": "adjacency", "laplacian": "laplacian", "stochastic": "stochastic"}


def cases(kind):
    return [pytest.param(case, id=case["id"]) for case in ORACLE["cases"] if case["kind"] == kind]


def partitioner(case):
    return {"method": METHODS[case["algo"]], **({"groups": case["nt"]} if "nt" in case else {})}


def residuals(vectors, labels, weights):
    means = [np.bincount(labels, weights * vector) / np.bincount(labels, weights) for vector in vectors]
    return vectors - np.array(means)[:, labels]


@pytest.mark.parametrize("case", cases("grouping"))
def test_grouping(case):
    vectors = np.array(case["vectors"], float)
    weights = np.array(case.get("p", np.ones(vectors.shape[1])))
    task = Task(None, Geometry(vectors.T, weights, Euclidean()))
    found = Partitioner.model_validate(partitioner(case)).prepare(task)(0)
    labels = getattr(found, "labels", found)
    lost = residuals(vectors, labels, weights)
    if case["compare"] == "upper_bound":  # igraph's groups are not optimal here
        theirs = residuals(vectors, np.array(case["groups"]), weights)
        assert weights @ lost[0] ** 2 < weights @ theirs[0] ** 2
        return
    assert np.linalg.norm(lost, axis=1) == pytest.approx(case["eps"], abs=1e-10)
    assert case["compare"] == "cost" or same_partition(labels, case["groups"])


@pytest.mark.parametrize("case", cases("semi_projectors"))
def test_semi_projectors(case):
    p = np.array(case.get("p", np.ones(len(case["groups"]))))
    form = {"row": "rows", "col": "columns"}[case["norm"]]
    result = cg.coarsen(
        np.outer(p, p),  # a walk on these weights has the stationary distribution p
        load={"kind": "graph"},
        structure={"method": STRUCTURES[case["mtype"]], "form": form},
        partition={"method": "given", "labels": case["groups"]},
        reduce="galerkin",
    )
    assert result.L.toarray() == pytest.approx(np.array(case["L"]), abs=1e-10)
    assert result.R.toarray() == pytest.approx(np.array(case["R"]), abs=1e-10)


@pytest.mark.parametrize("case", cases("end_to_end"))
def test_end_to_end(case):
    graph = ORACLE["graphs"][case["graph"]]
    weights = np.zeros((graph["n"], graph["n"]))
    for i, j, weight in graph["edges"]:
        weights[i, j] = weight
        if not graph["directed"]:
            weights[j, i] = weight
    targets = [complex(*value) for value in case["target_eigenvalues"]]
    result = cg.coarsen(
        weights,
        structure=STRUCTURES[case["mtype"]],
        geometry={"method": "eigen", "near": targets},
        partition=partitioner(case),
        reduce="galerkin",
        evaluate=["eigenvalues", "eigenvectors", "structure"],
    )
    assert result.labels.tolist() == case["groups"]
    assert result.matrix.toarray() == pytest.approx(np.array(case["reduced_matrix"]), abs=1e-10)
    assert result.report["structure"]["holds"]
    found = result.report["eigenvalues"]
    assert [complex(value) for value in found["original"]] == pytest.approx(targets, abs=1e-9)
    spectrum = np.array([complex(*value) for value in case["reduced_eigenvalues"]])
    assert all(np.abs(spectrum - complex(value)).min() < 1e-9 for value in found["reduced"])
    assert np.linalg.norm(result.report["eigenvectors"]["e_P"]) == pytest.approx(
        np.linalg.norm(case["eps"]), abs=1e-10
    )
