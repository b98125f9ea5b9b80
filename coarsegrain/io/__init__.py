"""Reading: files and objects of many kinds become one `Graph`."""

from coarsegrain.io.loader import Loader
from coarsegrain.io.loading import load
from coarsegrain.io.nodes import describe, node_indices, node_labels, node_values
from coarsegrain.io.options import Load, NodeValues
from coarsegrain.io.reading import Reading, from_edges
from coarsegrain.io.source import Source

__all__ = [
    "Load", "Loader", "NodeValues", "Reading", "Source",
    "describe", "from_edges", "load", "node_indices", "node_labels", "node_values",
]  # fmt: skip
