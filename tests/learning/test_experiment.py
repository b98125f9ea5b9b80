"""The verdict for `learning`: its figures against a dense computation, and a spoiled model for each check."""

import numpy as np
import pytest

import coarsegrain as cg
from coarsegrain.learning import experiment
from coarsegrain.learning.classifier import Classes
from tests.graphs import attributed

LINKS, FEATURES, CLASSES = attributed(900, 8, 3, signal=2)
KNOWN = np.where(np.arange(900) < 90, CLASSES, -1)


def run(groups=None, labels=KNOWN, features=FEATURES, hops=2):
    how = {"size": 45} if groups is None else {"partition": {"method": "given", "labels": groups}}
    geometry = {"method": "features", "labels": labels, "hops": hops}
    return cg.coarsen(LINKS, load={"features": features}, geometry=geometry, **how)


def grades(result):
    """The whole grade, and then that of each check."""
    verdict = result.report["verdict"]
    assert verdict["purpose"] == "learning"
    return [verdict["grade"], *(check["grade"] for check in verdict["checks"])]


def test_both_models_are_those_of_a_dense_computation():
    rng = np.random.default_rng(0)
    rows, groups = FEATURES[:300].astype(float), rng.permutation(300) % 60
    chances = 0.7 * np.eye(3)[CLASSES[:300]] + 0.1
    means = np.array([rows[groups == each].mean(axis=0) for each in range(60)])
    found = experiment.compare(rows, Classes(CLASSES[:300], np.arange(300), chances), groups, means)

    def nearest_class(points, labels):
        centres = np.array([points[labels == each].mean(axis=0) for each in range(3)])
        scatter = np.cov((points - centres[labels]).T, bias=True)
        metric = np.linalg.inv(scatter + experiment.SHRINKAGE * rows.var(axis=0).sum() * np.eye(8))
        return np.argmin([((rows - each) @ metric * (rows - each)).sum(axis=1) for each in centres], axis=0)

    from_nodes = nearest_class(rows, CLASSES[:300])
    votes = np.array([np.bincount(CLASSES[:300][groups == each]).argmax() for each in range(60)])
    from_groups = nearest_class(means, votes)
    assert found.disagreement == (from_nodes != from_groups).mean() > 0
    assert found.shares @ found.found_from_nodes == pytest.approx(chances[range(300), from_nodes].mean())
    assert found.shares @ found.found_from_groups == pytest.approx(chances[range(300), from_groups].mean())


@pytest.mark.parametrize("labels", [KNOWN, None])
def test_a_group_for_each_node_loses_nothing(labels):
    found = run(np.arange(900), labels).report["features"]
    assert found["accuracy_lost"] == found["disagreement"] == 0


def test_a_class_that_has_no_group_loses_its_accuracy():
    good = run()
    assert grades(good) == ["Faithful"] * 4
    hosts = np.random.default_rng(0).permutation(good.labels[good.predictions != 2])
    result = run(np.where(good.predictions == 2, np.resize(hosts, 900), good.labels))
    assert result.report["features"]["accuracy_lost"] == pytest.approx(1 / 3, abs=0.04)
    assert grades(result)[:3] == ["Coarse", "Coarse", "Rough"]
    nodes, groups = (each.y for each in result.charts[0].series)
    assert min(nodes) > 90 and sorted(groups)[0] == 0 and sorted(groups)[1] > 90


def test_a_few_changed_predictions_are_not_faithful():
    """One group a class hides that the classes are long and lie aslant, which the nodes' model learns."""
    noise = np.random.default_rng(0).standard_normal((900, 2)) * [1.5, 0.1]
    features = np.c_[3 * CLASSES + noise[:, 0], noise.sum(axis=1)]
    good = run(np.arange(900), features=features, hops=0)
    result = run(good.predictions, features=features, hops=0)
    assert grades(good)[0] == "Faithful" and grades(result)[2] == "Close"


def test_known_labels_in_groups_of_another_class_lower_the_grade():
    good = run()
    spoiled = good.labels.copy()
    crowded = np.bincount(good.labels[KNOWN == 0]).argmax()
    spoiled[np.flatnonzero(KNOWN == 1)[:2]] = crowded
    assert grades(run(spoiled)) == ["Close", "Faithful", "Faithful", "Close"]


def test_metacells_that_mix_kinds_or_lose_the_variance_are_not_faithful():
    kinds = np.arange(900) % 9
    features = 10 * np.eye(9)[kinds] + np.random.default_rng(0).standard_normal((900, 9))
    options = {"labels": None, "features": features, "hops": 0}
    assert grades(run(np.arange(900) % 45, **options)) == ["Faithful"] * 3
    # One kind is spread over the groups of the others, so no model can learn of it.
    scattered = np.where(kinds == 8, np.arange(900) // 9 % 8 + 9 * (np.arange(900) % 6), np.arange(900) % 54)
    assert grades(run(scattered, **options))[:2] == ["Rough", "Rough"]
    # Noise hides no kind, but the groups' means no longer stand for their nodes.
    options["features"] = features + 1.5 * np.random.default_rng(1).standard_normal((900, 9))
    assert grades(run(np.arange(900) % 45, **options)) == ["Close", "Faithful", "Close"]
