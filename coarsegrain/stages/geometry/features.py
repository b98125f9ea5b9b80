"""Each node as its features, propagated as a graph convolution would."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from pydantic import Field, PositiveInt

from coarsegrain._util.errors import InputError
from coarsegrain._util.formatting import percent
from coarsegrain._util.memory import require_memory
from coarsegrain.core import features
from coarsegrain.core.charts import Chart, Series
from coarsegrain.core.data import Geometry, Graph, Reduction, System
from coarsegrain.core.distance import Euclidean
from coarsegrain.core.stages import Evaluator, GeometryBuilder
from coarsegrain.core.verdict import Check
from coarsegrain.io import NodeValues, node_labels
from coarsegrain.learning.embedding import Embedding, embedded
from coarsegrain.learning.experiment import broad_clusters, compare, majorities
from coarsegrain.linalg.closed_classes import off_diagonal

MOST_COMPONENTS = 128
"""With far fewer the classifier loses accuracy on words and genes; time and memory grow in step with it."""
MOST_CLASSES_DRAWN = 50
PROPAGATED = features.Feature("geometry", "propagated features")


@dataclass(frozen=True, eq=False, kw_only=True)
class FeatureGeometry(Geometry):
    embedding: Embedding
    """The propagated features that the points were made from."""


class Features(GeometryBuilder):
    """Nodes are alike if a graph network sees them alike: each is its row of Â^hops X.

    X is `load.features`, and Â = D^-½ (A + I) D^-½, with a directed graph symmetrised.
    """

    name = "features"
    provides = {features.COORDINATES, PROPAGATED}
    prefers = {
        "purpose": ["learning"],
        "partition": [{"method": "kmeans", "starts": 1}],
        "projector": ["mean"],
        "reduce": ["galerkin"],
        "evaluate": ["features"],
    }
    error_meaning = "share of the propagated features' variance that lies within groups"

    hops: int = Field(2, ge=0, le=100)
    """How often the features are propagated: the depth of the network to be trained."""
    labels: NodeValues | None = None
    """The classes of some nodes, as a node attribute, a `node,label` file, a mapping or a list. −1, NaN and
    empty are unknown. The other nodes' classes are predicted, and groups follow the classes."""
    components: PositiveInt | None = None
    """Reduce the features to this many principal components. By default up to 128 features are kept whole,
    and more are reduced to the 12 to 128 components that stand out."""

    def build(self, system: System, seed: int) -> Geometry:
        graph = system.graph
        if graph.features is None:
            raise InputError("geometry 'features' needs the nodes' features; give them as load.features")
        known, names = self._known(graph)
        most = min(graph.features.shape[1], self.components or MOST_COMPONENTS)
        require_memory(
            12.0 * graph.size * most, f"holding {most:,} features a node", "lower geometry.components"
        )
        embedding = embedded(
            _links(graph), graph.features, system.weights, known, self.hops, most, not self.components, seed
        )
        predictions = None if embedding.classes is None else names[embedding.classes.labels]
        return FeatureGeometry(
            embedding.points(), system.weights, Euclidean(), predictions=predictions, embedding=embedding
        )

    def error(self, reduction: Reduction) -> float:
        assert isinstance(reduction.geometry, FeatureGeometry)
        return reduction.geometry.embedding.unexplained(reduction.partition.labels)

    def _known(self, graph: Graph) -> tuple[np.ndarray | None, np.ndarray]:
        """(n,) the labels as 0..c-1 and -1, if any were given, and the (c,) names of the classes."""
        if self.labels is None:
            return None, np.empty(0)
        try:
            known, names = node_labels(graph, self.labels, partial=True)
        except InputError as fault:
            raise InputError(f"geometry.labels: {fault}") from None
        if not len(names):
            raise InputError("geometry.labels: no node has a label; give some, or leave the option out")
        if names.dtype.kind == "f" and (names != names.round()).any():
            raise InputError(
                "geometry.labels are classes, and some are fractions; bin them, or leave them out"
            )
        return known, names


class FeatureLoss(Evaluator):
    """Trains a linear model on the groups and one on the nodes, and applies both to the nodes.

    They learn the predicted classes or, without labels, a few broad clusters. It also gives the share of
    the propagated features' variance that lies within groups, and that of the known labels that their group
    outvotes.
    """

    name = "features"
    needs = {PROPAGATED}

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


def _links(graph: Graph) -> sp.csr_array:
    if graph.matrix.dtype.kind == "c":
        raise InputError("features cannot be propagated over complex weights; give their magnitudes")
    links = off_diagonal(graph.matrix) if graph.kind == "rates" else graph.matrix
    return sp.csr_array((links + links.T) / 2) if graph.directed else links
