"""Everything that a plugin needs, in one import. These names are stable; other modules are not."""

from coarsegrain._util.errors import CoarsegrainError, ConfigError, ConvergenceError, InputError
from coarsegrain._util.jit import kernel
from coarsegrain._util.memory import require_memory
from coarsegrain._util.run_log import note, progress, recording
from coarsegrain._util.threads import parallel_map, using_threads
from coarsegrain.core import features
from coarsegrain.core.charts import Chart, Series, Split, Tree
from coarsegrain.core.data import Geometry, Graph, Partition, Projector, Reduction, System, Task
from coarsegrain.core.distance import KL, Euclidean, Sweep
from coarsegrain.core.eigensolver import Eigensolver
from coarsegrain.core.paths import FilePath
from coarsegrain.core.registry import hookimpl, register
from coarsegrain.core.stages import (
    Backend,
    Distance,
    Evaluator,
    GeometryBuilder,
    Partitioner,
    ProjectorBuilder,
    Purpose,
    Reducer,
    Structure,
)
from coarsegrain.core.verdict import Check
from coarsegrain.io import (
    Load,
    Loader,
    NodeValues,
    Reading,
    Source,
    from_edges,
    node_indices,
    node_labels,
    node_values,
    shards,
)
from coarsegrain.linalg import algebra, blocks
from coarsegrain.linalg.eigen.problem import Eigenproblem
from coarsegrain.linalg.pencil import Eigenpairs, Pencil, Selection
from coarsegrain.stages.structure.chains import Generator, Stochastic
from coarsegrain.stages.structure.graphs import Adjacency, Laplacian

__all__ = [
    "Adjacency",
    "Backend",
    "Chart",
    "Check",
    "CoarsegrainError",
    "ConfigError",
    "ConvergenceError",
    "Distance",
    "Eigenpairs",
    "Eigenproblem",
    "Eigensolver",
    "Euclidean",
    "Evaluator",
    "FilePath",
    "Generator",
    "Geometry",
    "GeometryBuilder",
    "Graph",
    "InputError",
    "KL",
    "Laplacian",
    "Load",
    "Loader",
    "NodeValues",
    "Partition",
    "Partitioner",
    "Pencil",
    "Projector",
    "ProjectorBuilder",
    "Purpose",
    "Reading",
    "Reducer",
    "Reduction",
    "Selection",
    "Series",
    "Source",
    "Split",
    "Stochastic",
    "Structure",
    "Sweep",
    "System",
    "Task",
    "Tree",
    "algebra",
    "blocks",
    "features",
    "from_edges",
    "hookimpl",
    "kernel",
    "node_indices",
    "node_labels",
    "node_values",
    "note",
    "parallel_map",
    "progress",
    "recording",
    "register",
    "require_memory",
    "shards",
    "using_threads",
]
