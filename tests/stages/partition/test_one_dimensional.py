import numpy as np
import pytest

import coarsegrain as cg
from tests.graphs import grid, path, random_graph, star


@pytest.mark.parametrize("size", [1, 2, 7, 40, 119])
@pytest.mark.parametrize("count", [1, 3, 12])
def test_optimal_shares_a_size_exactly(size, count):
    assert (
        cg.coarsen(random_graph(120), size=size, partition="optimal", geometry={"count": count}).size == size
    )


@pytest.mark.parametrize("method", ["intervals", "intervals-kmeans"])
def test_intervals_say_why_they_fall_short(method):
    result = cg.coarsen(random_graph(60), size=50, partition=method)
    assert result.size < 50
    assert any("intervals can be empty" in note for note in result.report["notes"])


def test_equal_components_lose_nothing():
    result = cg.coarsen(grid(9, 4), partition="exact")
    assert result.size == 9
    assert result.report["error"] < 1e-10


def test_leaves_of_a_star_are_equal():
    assert cg.coarsen(star(30), structure="adjacency", partition="exact").labels.tolist() == [0] + [1] * 29


def test_counts_must_match_the_vectors():
    with pytest.raises(cg.InputError, match="2 counts.*3 real vectors"):
        cg.coarsen(path(30), geometry={"count": 3}, partition={"method": "optimal", "groups": [2, 2]})


def test_given_labels_are_kept():
    labels = list("ccaabbcc")
    assert cg.coarsen(path(8), partition={"method": "given", "labels": labels}).labels.tolist() == [
        0,
        0,
        1,
        1,
        2,
        2,
        0,
        0,
    ]
    with pytest.raises(cg.InputError, match="3 groups"):
        cg.coarsen(path(8), size=2, partition={"method": "given", "labels": np.array(labels)})
