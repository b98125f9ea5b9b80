import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp

from coarsegrain.learning.classifier import predict_classes
from coarsegrain.learning.propagation import convolution
from coarsegrain.learning.ridge import Ridge


def predicted(links, features, known):
    centred = (features - features.mean(axis=0)).astype(np.float32)
    return predict_classes(convolution(sp.csr_array(links)), centred, known, np.arange(len(known)), 0)


def test_left_out_scores_are_those_of_a_fit_without_the_node():
    rng = np.random.default_rng(0)
    features, labels, penalty = rng.standard_normal((12, 20)), np.arange(12) % 3, 1e-3
    model = Ridge(features, False, np.arange(12), labels)
    design, targets = np.c_[np.ones(12), features], np.eye(3)[labels] - 1 / 3
    ridge = np.diag([0] + [penalty * features.var(axis=0).sum()] * 20)
    for node, found in enumerate(model.held_out_scores(np.arange(12), penalty)):
        rest = np.arange(12) != node
        fit = np.linalg.solve(design[rest].T @ design[rest] / 12 + ridge, design[rest].T @ targets[rest] / 12)
        assert found == pytest.approx(design[node] @ fit - targets[rest].mean(axis=0))


def test_equally_many_labels_do_not_make_unequal_classes_equal():
    classes = np.r_[np.arange(80) % 2, np.arange(2920) % 10 == 0]
    features = 2 * np.eye(2, 4)[classes] / 2**0.5 + np.random.default_rng(0).standard_normal((3000, 4))
    found, _ = predicted((3000, 3000), features, np.where(np.arange(3000) < 80, classes, -1))
    # The means are 2 apart, so even the best rule that takes the classes as equal is right on 84%.
    assert (found.labels == classes).mean() > 0.87


def test_one_label_a_class_spreads_along_the_links():
    links = nx.to_scipy_sparse_array(nx.ring_of_cliques(3, 10), dtype=float)
    known = np.where(np.arange(30) % 10 == 5, np.arange(30) // 10, -1)
    found, settings = predicted(links, np.eye(30), known)
    assert found.labels.tolist() == (np.arange(30) // 10).tolist() and settings.accuracy is None
