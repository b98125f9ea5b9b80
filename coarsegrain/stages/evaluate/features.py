"""The experiment of the `learning` purpose."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from coarsegrain._util.formatting import percent
from coarsegrain.core import features
from coarsegrain.core.charts import Chart, Series
from coarsegrain.core.data import Reduction
from coarsegrain.core.feature_geometry import FeatureGeometry
from coarsegrain.core.stages import Evaluator
from coarsegrain.core.verdict import Check
from coarsegrain.learning.experiment import broad_clusters, compare, majorities

MOST_CLASSES_DRAWN = 50
"""With many more, their rings would overlap in the picture."""


class FeatureLoss(Evaluator):
    """Trains a linear model on the groups and one on the nodes, and applies both to the nodes.

    They learn the predicted classes or, without labels, a few broad clusters. It also gives the share of
    the propagated features' variance that lies within groups, and that of the known labels that their group
    outvotes.
    """

    name = "features"
    needs = {features.PROPAGATED}

    def evaluate(self, reduction: Reduction) -> Mapping[str, Any]:
        assert isinstance(reduction.geometry, FeatureGeometry)
        embedding, groups = reduction.geometry.embedding, reduction.partition.labels
        classes = embedding.classes
        if classes is None:
            classes = broad_clusters(embedding.rows, reduction.partition.size, reduction.seed)
        models = compare(embedding.rows, classes, groups, embedding.means(groups))
        from_nodes = models.shares @ models.found_from_nodes
        from_groups = models.shares @ models.found_from_groups
        drawn = np.argsort(-models.shares, kind="stable")[:MOST_CLASSES_DRAWN]
        findings: dict[str, Any] = {
            "accuracy_from_nodes": from_nodes,
            "accuracy_from_groups": from_groups,
            "accuracy_lost": max(from_nodes - from_groups, 0.0),
            "disagreement": models.disagreement,
            "classes": len(models.shares),
            "by_class": {
                "share": models.shares[drawn],
                "from_nodes": models.found_from_nodes[drawn],
                "from_groups": models.found_from_groups[drawn],
            },
            "unexplained": embedding.unexplained(groups),
        }
        given = reduction.system.graph.features
        if given is not None and embedding.width < given.shape[1]:
            findings["components"] = embedding.width
        if embedding.known is not None:
            is_known = embedding.known >= 0
            labels, homes = embedding.known[is_known], groups[is_known]
            findings["labelled"] = len(labels)
            findings["outvoted"] = (majorities(homes, labels)[homes] != labels).mean()
            findings["classifier"] = vars(embedding.classifier)
        return findings

    def summarise(self, findings: Mapping[str, Any]) -> Sequence[str]:
        if "classifier" not in findings:
            return []
        line = f"Predicted {findings['classes']:,} classes from {findings['labelled']:,} labels"
        accuracy = findings["classifier"]["accuracy"]
        if accuracy is None:
            return [line]
        return [f"{line}; left out in turn, {percent(accuracy)} of those are predicted rightly"]

    def checks(self, findings: Mapping[str, Any]) -> Sequence[Check]:
        question = "How much accuracy does a linear model lose if it is trained on the groups?"
        checks = [Check(question, findings["accuracy_lost"], (0.01, 0.04, 0.15))]
        if "outvoted" in findings:
            question = "For how many nodes does it then predict another class?"
            checks.append(Check(question, findings["disagreement"], (0.02, 0.25, 0.5)))
            question = "How many known labels does their group outvote?"
            checks.append(Check(question, findings["outvoted"], (0.01, 0.05, 0.25), fitted=True))
        else:
            what = f"{findings['components']} leading components" if "components" in findings else "variance"
            question = f"How much of the features' {what} is lost?"
            checks.append(Check(question, findings["unexplained"], (0.1, 0.4, 0.75), fitted=True))
        return checks

    def figures(self, findings: Mapping[str, Any]) -> Sequence[Chart]:
        found = findings["by_class"]
        ranks = np.arange(1, len(found["share"]) + 1)
        if "classifier" in findings:
            kind, truth = "class", "The true classes are estimated from the known labels."
        else:
            kind, truth = "cluster", "No labels were given, so the models learn broad clusters of the nodes."
        series = [
            Series(ranks, 100 * np.asarray(found["from_nodes"]), "rings", "trained on the nodes"),
            Series(ranks, 100 * np.asarray(found["from_groups"]), "dots", "trained on the groups"),
        ]
        return [
            Chart(
                "learning",
                "Training on the nodes and on the groups",
                series,
                x_label=f"{kind}, largest first",
                y_label="its nodes that are recognised, %",
                caption=f"A dot in its ring is a {kind} that the groups teach as well as the nodes. {truth}",
            )
        ]
