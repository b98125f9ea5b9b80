"""Inputs that tests and benchmarks share."""

import os
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("COARSEGRAIN_DATA", ROOT.parent / "shared" / "data"))
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the collection of real graphs is absent")


def from_edges(n, sources, targets, weights=None, directed=False):
    weights = np.ones(len(sources)) if weights is None else weights
    ends = (np.asarray(sources, np.int32), np.asarray(targets, np.int32))
    matrix = sp.csr_array((weights, ends), shape=(n, n))
    return matrix if directed else matrix + matrix.T


def path(n, weights=None):
    return from_edges(n, np.arange(n - 1), np.arange(1, n), weights)


def cycle(n):
    return from_edges(n, np.arange(n), (np.arange(n) + 1) % n)


def star(n):
    return from_edges(n, np.zeros(n - 1), np.arange(1, n))


def grid(*sides):
    matrix = path(sides[0])
    for side in sides[1:]:
        matrix = sp.kronsum(matrix, path(side), format="csr")
    return matrix


def random_graph(n, degree=6, seed=0, directed=False):
    """Connected (strongly, if directed), with random weights."""
    rng = np.random.default_rng(seed)
    sources = np.r_[np.arange(n), rng.integers(n, size=n * (degree - 2) // 2)]
    targets = (sources + np.r_[np.ones(n, int), rng.integers(1, n, size=len(sources) - n)]) % n
    return from_edges(n, sources, targets, rng.uniform(0.5, 2, len(sources)), directed)


def planted(n, arcs, groups, inside=0.5, seed=0, directed=True, exponent=None):
    """A graph with the share `inside` of its arcs within equal groups, and those groups.

    With `exponent`, degrees follow a power law.
    """
    rng = np.random.default_rng(seed)
    members = n // groups

    def draw():
        if exponent is None:
            return rng.integers(members, size=arcs)
        return (members * rng.random(arcs) ** ((exponent - 1) / (exponent - 2))).astype(int)

    home = rng.integers(groups, size=arcs)
    away = np.where(rng.random(arcs) < inside, home, (home + rng.integers(1, groups, size=arcs)) % groups)
    names = rng.permutation(n)
    labels = np.empty(n, int)
    labels[names] = np.arange(n) % groups
    return from_edges(n, names[draw() * groups + home], names[draw() * groups + away], None, directed), labels


def same_partition(first, second):
    pairs = set(zip(first, second, strict=True))
    return len(pairs) == len(set(first)) == len(set(second))


def attributed(count, width, classes, inside=0.8, signal=1.0, seed=0, degree=10):
    """Links that mostly stay inside a class, noisy features around each class's own, and the classes."""
    rng = np.random.default_rng(seed)
    labels, sources = np.arange(count) % classes, rng.integers(count, size=count * degree // 2)
    others = (labels[sources] + rng.integers(1, classes, size=len(sources))) % classes
    targets = classes * rng.integers(count // classes, size=len(sources))
    targets += np.where(rng.random(len(sources)) < inside, labels[sources], others)
    arcs = sp.csr_array(((sources != targets) * 1.0, (sources, targets)), shape=(count, count))
    features = rng.standard_normal((count, width), np.float32 if count > 50_000 else np.float64)
    for label, centre in enumerate(signal * rng.standard_normal((classes, width))):
        features[label::classes] += centre
    return ((arcs + arcs.T) > 0) * 1.0, features, labels
