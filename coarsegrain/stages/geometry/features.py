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
from coarsegrain.core.data import Geometry, Graph, Reduction, System
from coarsegrain.core.distance import Euclidean
from coarsegrain.core.stages import Evaluator, GeometryBuilder
from coarsegrain.core.verdict import Check
from coarsegrain.io import NodeValues, node_labels
from coarsegrain.learning.classifier import Settings, predict_classes
from coarsegrain.learning.propagation import condensed, convolution, prominent, propagate
from coarsegrain.linalg.chunks import summed
from coarsegrain.linalg.closed_classes import off_diagonal

MOST_COMPONENTS = 128
PROPAGATED = features.Feature("geometry", "propagated features")


@dataclass(frozen=True, eq=False, kw_only=True)
class FeatureGeometry(Geometry):
    """The first `width` coordinates are features. Any others hold the predicted classes apart."""

    width: int
    variance: float
    """The weighted mean squared distance of the features from their mean."""
    known: np.ndarray | None = None
    """(n,) the labels that were given, as 0..c-1, and -1 where unknown."""
    classifier: Settings | None = None

    def unexplained(self, labels: np.ndarray) -> float:
        """The share of the features' variance that lies within these groups."""
        if not self.variance:
            return 0.0
        centres = self.point_set.centres(labels)[:, : self.width]
        return _variance(self.points[:, : self.width], self.weights, centres, labels) / self.variance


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
        graph, weights = system.graph, system.weights
        if graph.features is None:
            raise InputError("geometry 'features' needs the nodes' features; give them as load.features")
        known, given = self._known(graph), graph.features.shape[1]
        width = min(given, self.components or MOST_COMPONENTS)
        require_memory(
            12.0 * graph.size * width, f"holding {width:,} features a node", "lower geometry.components"
        )
        step = convolution(_links(graph))
        points, mean = condensed(graph.features, step, self.hops, width, seed)
        classes, classifier = (None, None) if known is None else predict_classes(step, points, known, seed)
        propagate(step, points, mean, self.hops)
        if width < given and not self.components:
            width = prominent(points)
            points = points[:, :width].copy()
        centre = summed(lambda rows: weights[rows] @ points[rows], len(points)) / weights.sum()
        variance = _variance(points, weights, centre[None], np.zeros(len(points), int))
        if classes is not None:
            points = np.c_[points, _separating(classes, variance * len(points))]
        return FeatureGeometry(
            points,
            weights,
            Euclidean(),
            width=width,
            variance=variance,
            known=known,
            classifier=classifier,
        )

    def error(self, reduction: Reduction) -> float:
        assert isinstance(reduction.geometry, FeatureGeometry)
        return reduction.geometry.unexplained(reduction.partition.labels)

    def _known(self, graph: Graph) -> np.ndarray | None:
        if self.labels is None:
            return None
        try:
            known, classes = node_labels(graph, self.labels, partial=True)
        except InputError as fault:
            raise InputError(f"geometry.labels: {fault}") from None
        if not len(classes):
            raise InputError("geometry.labels: no node has a label; give some, or leave the option out")
        if classes.dtype.kind == "f" and (classes != classes.round()).any():
            raise InputError(
                "geometry.labels are classes, and some are fractions; bin them, or leave them out"
            )
        return known


class FeatureLoss(Evaluator):
    """The share of the propagated features' variance that lies within groups, and so is lost.

    With labels it adds the classifier's settings, and the share of them that their group outvotes.
    """

    name = "features"
    needs = {PROPAGATED}

    def evaluate(self, reduction: Reduction) -> Mapping[str, Any]:
        geometry, groups = reduction.geometry, reduction.partition.labels
        assert isinstance(geometry, FeatureGeometry)
        findings: dict[str, Any] = {"unexplained": geometry.unexplained(groups)}
        given = reduction.system.graph.features
        if given is not None and geometry.width < given.shape[1]:
            findings["components"] = geometry.width
        if (known := geometry.known) is not None:
            given = known >= 0
            votes = sp.csr_array((np.ones(given.sum()), (groups[given], known[given])))
            findings |= {
                "labelled": given.sum(),
                "classes": votes.shape[1],
                "outvoted": 1 - votes.max(axis=1).sum() / given.sum(),
                "classifier": vars(geometry.classifier),
            }
        return findings

    def summarise(self, findings: Mapping[str, Any]) -> Sequence[str]:
        if "classifier" not in findings:
            return []
        return [
            f"Predicted {findings['classes']:,} classes from {findings['labelled']:,} labels; "
            f"left out in turn, {percent(findings['classifier']['accuracy'])} of those are predicted rightly"
        ]

    def checks(self, findings: Mapping[str, Any]) -> Sequence[Check]:
        what = f"{findings['components']} leading components" if "components" in findings else "variance"
        checks = [
            Check(f"How much of the features' {what} is lost?", findings["unexplained"], (0.05, 0.25, 0.75))
        ]
        if "outvoted" in findings:
            question = "How many known labels does their group outvote?"
            checks.append(Check(question, findings["outvoted"], (0.01, 0.05, 0.25), fitted=True))
        return checks


def _links(graph: Graph) -> sp.csr_array:
    if graph.matrix.dtype.kind == "c":
        raise InputError("features cannot be propagated over complex weights; give their magnitudes")
    links = off_diagonal(graph.matrix) if graph.kind == "rates" else graph.matrix
    return sp.csr_array((links + links.T) / 2) if graph.directed else links


def _variance(points: np.ndarray, weights: np.ndarray, centres: np.ndarray, labels: np.ndarray) -> float:
    """The weighted mean squared distance from a point to its group's centre."""

    def part(rows: slice) -> float:
        offsets = points[rows] - centres[labels[rows]]
        return weights[rows] @ np.einsum("ij,ij->i", offsets, offsets)

    return float(summed(part, len(points), 2048) / weights.sum())


def _separating(classes: np.ndarray, squares: float) -> np.ndarray:
    """(n, b) the binary digits of each class, so large that mixing two costs more than `squares`.

    Any partitioner that looks at the points then keeps classes apart, as far as the size allows.
    """
    digits = (classes[:, None] >> np.arange(int(classes.max()).bit_length())) & 1
    return digits.astype(np.float32) * np.float32(2 * squares**0.5 or 1)
