"""Everything that a plugin needs, in one import. These names are stable; other modules are not."""

from coarsegrain.core import algebra, blocks, features
from coarsegrain.core.data import (
    Eigenpairs,
    Geometry,
    Graph,
    Partition,
    Pencil,
    Projector,
    Reduction,
    Selection,
    System,
    Task,
)
from coarsegrain.core.errors import CoarsegrainError, ConfigError, InputError
from coarsegrain.core.jit import kernel
from coarsegrain.core.journal import note, progress, recording
from coarsegrain.core.memory import require_memory
from coarsegrain.core.paths import FilePath
from coarsegrain.core.registry import hookimpl, register
from coarsegrain.core.stages import (
    Backend,
    Distance,
    Evaluator,
    GeometryBuilder,
    Partitioner,
    ProjectorBuilder,
    Reducer,
    Structure,
)
from coarsegrain.core.threads import using_threads
from coarsegrain.io import Load, Loader, NodeValues, Source, from_edges, node_values, shards
from coarsegrain.spectrum import Eigenproblem, Eigensolver
from coarsegrain.structure.graphs import Adjacency, Laplacian

__all__ = [
    "Adjacency",
    "Backend",
    "CoarsegrainError",
    "ConfigError",
    "Distance",
    "Eigenpairs",
    "Eigenproblem",
    "Eigensolver",
    "Evaluator",
    "FilePath",
    "Geometry",
    "GeometryBuilder",
    "Graph",
    "InputError",
    "Laplacian",
    "Load",
    "Loader",
    "NodeValues",
    "Partition",
    "Partitioner",
    "Pencil",
    "Projector",
    "ProjectorBuilder",
    "Reducer",
    "Reduction",
    "Selection",
    "Source",
    "Structure",
    "System",
    "Task",
    "algebra",
    "blocks",
    "features",
    "from_edges",
    "hookimpl",
    "kernel",
    "node_values",
    "note",
    "progress",
    "recording",
    "register",
    "require_memory",
    "shards",
    "using_threads",
]
