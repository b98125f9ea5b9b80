"""Any settings on any awkward input end in a sound result or in a refusal that they have earned."""

import re

import numpy as np
import pytest
import scipy.sparse as sp

import coarsegrain as cg
from tests.chains import absorbing_path, biased_cycle, birth_death, coupled_blocks
from tests.graphs import cycle, grid, path, random_graph, star

CHOICES = {
    "structure": [
        *("adjacency", "laplacian", "matrix", "stochastic", "generator"),
        *({"method": name, "form": "columns"} for name in ("laplacian", "stochastic")),
        {"method": "stochastic", "teleport": 0.15},
    ],
    "geometry": [
        *("eigen", "rows", {"count": 3}, {"ranks": [1, -1]}, {"near": [0.5]}, {"side": "left"}),
        *({"distance": "euclidean"}, {"links": "in"}, {"normalize": False}, {"lag": 3}),
        *({"weights": name} for name in ("uniform", "stationary")),
    ],
    "partition": [
        *(
            "regions",
            "energy",
            "annealing",
            "kmeans",
            "metastable",
            "optimal",
            "intervals",
            "intervals-kmeans",
            "exact",
        ),
        {"method": "energy", "connected": True},
    ],
    "projector": ["structural", "exact", "invariant", "mean", {"method": "mean", "memberships": "soft"}],
    "reduce": ["galerkin", "hummer-szabo", "calibrated"],
    "evaluate": ["eigenvalues", "eigenvectors", "bounds", "synchronization", "distortion", "kinetics"],
    "constraints": [{"alone": [0]}, {"max_share": 0.6}],
}


def awkward_input(rng):
    n, seed = int(rng.integers(3, 30)), int(rng.integers(1000))
    sparse = rng.random((n, n)) * (rng.random((n, n)) < 0.12)
    makers = [
        lambda: path(n, 10.0 ** rng.uniform(-6, 0, n - 1)),
        lambda: cycle(n),
        lambda: star(n),
        lambda: grid(4, 4),
        lambda: 1 - np.eye(n),
        lambda: random_graph(n, seed=seed) * 10.0 ** rng.integers(-12, 12),
        lambda: random_graph(n, seed=seed, directed=True),
        lambda: sp.block_diag([cycle(3), cycle(3), path(n), [[0.0]]]),
        lambda: sparse,
        lambda: sparse + sparse.T,
        lambda: 2 * np.triu(path(n).toarray()),
        lambda: np.array([[0.0, 2], [2, 3]]),
        lambda: rng.normal(size=(n, n)),
        lambda: rng.normal(size=(n, n)) + 1j * sparse,
        lambda: birth_death(n),
        lambda: birth_death(n).T,
        lambda: birth_death(n) - sp.eye_array(n),
        lambda: biased_cycle(n),
        lambda: np.roll(np.eye(n), 1, 1),
        lambda: absorbing_path(n, 2),
        lambda: coupled_blocks([n, 4], 1e-12, seed),
    ]
    return sp.csr_array(makers[rng.integers(len(makers))]())


def random_case(seed):
    rng = np.random.default_rng(seed)
    matrix = awkward_input(rng)
    settings = {key: each[rng.integers(len(each))] for key, each in CHOICES.items() if rng.random() < 0.3}
    size = int(rng.integers(1, matrix.shape[0] + 1))
    sizes = [{"size": size}, {"size": min(size, 4)}, {"size": [size, 1 + size // 3]}, {"tolerance": 0.1}]
    return matrix, settings | sizes[rng.integers(len(sizes))]


def asks(settings, key, *names):
    value = settings.get(key)
    return (value.get("method") if isinstance(value, dict) else value) in names


def earned_refusals(matrix, settings):
    """The causes for which this run may be refused, worked out without the package."""
    dense, geometry = matrix.toarray(), settings.get("geometry")
    options = geometry if isinstance(geometry, dict) else {}
    links = dense - np.diag(dense.diagonal())
    signed = dense.dtype.kind == "c" or links.min() < 0
    rows = geometry == "rows" or options.keys() & {"distance", "links", "normalize", "lag", "weights"}
    rows = rows or (geometry is None and asks(settings, "partition", "annealing"))
    is_chain = asks(settings, "structure", "stochastic", "generator")
    plain = asks(settings, "structure", "adjacency", "matrix") or signed
    size = np.min(settings.get("size", len(dense)))
    cap = int(settings.get("constraints", {}).get("max_share", 1) * len(dense))
    rules = {
        "needs non-negative real weights": signed,
        "needs (the leading )?eigenpairs|needs dense coordinates": rows,
        "needs a Laplacian or a Markov chain": plain,
        "needs a Laplacian,": settings.get("evaluate") == "synchronization"
        and (plain or is_chain or sums_are_equal(dense)),
        "needs a Markov chain": (not is_chain and "structure" in settings) or signed,
        "needs an undirected graph": not np.allclose(dense, dense.T, atol=0) or "teleport" in str(settings),
        "needs soft memberships": "soft" in str(settings) and not asks(settings, "partition", "annealing"),
        "needs hard groups|needs a projector that keeps": not asks(settings, "projector", None, "structural"),
        "bounds are stated for right eigenvectors": options.get("side") == "left",
        "defective or split an eigenspace": settings.get("projector") == "invariant",
        "max_share .* size must be at least": cap * size < len(dense) + cap,
        "classes that may not share a group": size <= 2
        and ("alone" in str(settings) or sums_are_equal(dense) or is_chain),
        "distinct components": settings.get("partition") == "exact",
    }
    return [cause for cause, holds in rules.items() if holds]


def sums_are_equal(dense):
    """Whether it is read as a chain."""
    return any(np.allclose(dense.sum(axis=axis), total) for axis in (0, 1) for total in (0, 1))


@pytest.mark.parametrize("seed", range(150))
def test_a_random_run_is_sound_or_refused(seed, tmp_path):
    matrix, settings = random_case(seed)
    try:
        result = cg.coarsen(matrix, output=tmp_path / "out", **settings)
    except cg.InputError as refusal:
        assert len(settings) > 1, f"the defaults refused: {refusal}"
        assert any(re.search(cause, str(refusal)) for cause in earned_refusals(matrix, settings)), settings
        return
    for stage in ("structure", "partition", "projector", "reduce"):
        assert stage not in settings or asks(settings, stage, result.report["chosen"][stage])
    for level in map(result.at, np.atleast_1d(settings.get("size", [])).tolist()):
        sizes, constraints = np.bincount(level.labels), settings.get("constraints", {})
        assert sizes.max() <= constraints.get("max_share", 1) * len(level.labels)
        assert "alone" not in constraints or sizes[level.labels[0]] == 1
    firsts = np.unique(result.labels, return_index=True)[1]
    assert len(firsts) == result.size and (np.diff(firsts) > 0).all()
    if "size" in settings:
        wanted = np.max(settings["size"])
        assert result.size == wanted or (result.size < wanted and result.report["notes"])
    assert np.isfinite(result.matrix.data).all()
    assert np.allclose(result.memberships.sum(axis=1), 1, atol=1e-5)
    if result.report["chosen"]["projector"] == "structural" and settings.get("reduce") != "hummer-szabo":
        assert result.report.get("structure", {}).get("holds", True), result.report["structure"]
    is_chain = result.report["chosen"]["structure"] in ("stochastic", "generator")
    if not is_chain and result.report["input"]["kind"] in ("graph", "matrix"):
        assert result.graph.sum() == pytest.approx(matrix.sum())
    again = cg.run(cg.open_result(tmp_path / "out").config, matrix)
    assert np.array_equal(again.labels, result.labels) and (again.matrix != result.matrix).nnz == 0
