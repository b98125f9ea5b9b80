"""Each node as its features, propagated as a graph convolution would."""

import numpy as np
import scipy.sparse as sp
from pydantic import Field, PositiveInt

from coarsegrain._util.errors import InputError
from coarsegrain._util.memory import require_memory
from coarsegrain.core import features
from coarsegrain.core.data import Geometry, Graph, Reduction, System
from coarsegrain.core.distance import Euclidean
from coarsegrain.core.feature_geometry import FeatureGeometry
from coarsegrain.core.stages import GeometryBuilder
from coarsegrain.io import NodeValues, node_labels
from coarsegrain.learning.embedding import embedded
from coarsegrain.linalg.closed_classes import off_diagonal

MOST_COMPONENTS = 128
"""With far fewer the classifier loses accuracy on words and genes; time and memory grow in step with it."""


class Features(GeometryBuilder):
    """Nodes are alike if a graph network sees them alike: each is its row of Â^hops X.

    X is `load.features`, and Â = D^-½ (A + I) D^-½, with a directed graph symmetrised.
    """

    name = "features"
    provides = {features.COORDINATES, features.PROPAGATED}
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
        if names.dtype.kind == "f" and np.abs(names).max() < 2**53:  # gaps among integers made them floats
            names = names.astype(np.int64)
        return known, names


def _links(graph: Graph) -> sp.csr_array:
    if graph.matrix.dtype.kind == "c":
        raise InputError("features cannot be propagated over complex weights; give their magnitudes")
    links = off_diagonal(graph.matrix) if graph.kind == "rates" else graph.matrix
    return sp.csr_array((links + links.T) / 2) if graph.directed else links
