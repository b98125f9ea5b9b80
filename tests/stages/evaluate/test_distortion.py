import numpy as np
import pytest
from scipy.special import rel_entr

import coarsegrain as cg
from coarsegrain.cluster.agreement import agreement
from tests import rows
from tests.chains import stationary

CHAIN = rows.random_rows(25, 25)[0]


@pytest.mark.parametrize(("memberships", "teleport"), [("hard", 0), ("soft", 0), ("hard", 0.2)])
def test_the_kl_rate_is_that_of_the_dense_lifted_chain(memberships, teleport):
    result = cg.coarsen(
        CHAIN,
        size=4,
        structure={"method": "stochastic", "teleport": teleport},
        geometry="rows",
        projector={"method": "mean", "memberships": memberships},
    )
    chain = (1 - teleport) * CHAIN + teleport / 25
    lifted = (result.R.T @ result.matrix @ result.L).toarray()
    assert lifted.sum(axis=1) == pytest.approx(1)
    expected = stationary(chain) @ rel_entr(chain, lifted).sum(axis=1)
    assert result.report["distortion"]["kl_rate"] == pytest.approx(expected)


def test_agreement_matches_a_count_of_pairs():
    rng = np.random.default_rng(0)
    groups = rng.integers(4, size=60)
    known = np.where(rng.random(60) < 0.7, groups % 3, rng.integers(3, size=60))
    first, second = ((each[:, None] == each)[np.triu_indices(60, 1)] for each in (groups, known))
    chance, joint = first.mean() * second.mean(), np.eye(4)[groups].T @ np.eye(3)[known] / 60
    margins = joint.sum(axis=1), joint.sum(axis=0)
    assert agreement(groups, known) == pytest.approx(
        {
            "ari": ((first & second).mean() - chance) / ((first.mean() + second.mean()) / 2 - chance),
            "nmi": 2 * rel_entr(joint, np.outer(*margins)).sum() / -sum(p @ np.log(p) for p in margins),
            "purity": joint.max(axis=1).sum(),
            "classes": 3,
        }
    )


def test_agreement_with_labels_by_name():
    graph, groups = rows.supernode_graph(10, 0)
    labels = {node: "wxyz"[groups[node]] for node in reversed(range(10))}
    result = cg.coarsen(graph, size=4, evaluate=[{"method": "agreement", "labels": labels}])
    assert result.report["agreement"] == pytest.approx({"ari": 1, "nmi": 1, "purity": 1, "classes": 4})
