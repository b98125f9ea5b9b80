"""Everything that a plugin needs, in one import. These names are stable; other modules are not."""

from coarsegrain._util import formatting
from coarsegrain._util.errors import CoarsegrainError, ConfigError, ConvergenceError, InputError, SizeError
from coarsegrain._util.jit import kernel
from coarsegrain._util.memory import require_memory
from coarsegrain._util.plain import plain
from coarsegrain._util.run_log import note, progress, recording
from coarsegrain._util.threads import parallel_map, usable_cores, using_threads
from coarsegrain.constraints.mending import links_between, merged_down
from coarsegrain.core import features, standard_charts
from coarsegrain.core.blame import blaming, title
from coarsegrain.core.charts import Chart, Series, Split, Tree
from coarsegrain.core.component import Options
from coarsegrain.core.contracts import prepared
from coarsegrain.core.data import (
    Geometry,
    Graph,
    Partition,
    Projector,
    Quotas,
    Reduction,
    Shifts,
    System,
    Task,
)
from coarsegrain.core.distance import KL, Euclidean, Sweep
from coarsegrain.core.eigensolver import Eigensolver
from coarsegrain.core.feature_geometry import FeatureGeometry
from coarsegrain.core.kinetics import lumping_of, question_of, start_of
from coarsegrain.core.lumping import flux_between, lost_shares, lumped, mode_averages
from coarsegrain.core.paths import FilePath
from coarsegrain.core.registry import find as find_component
from coarsegrain.core.registry import hookimpl, register
from coarsegrain.core.rules import ROUNDING
from coarsegrain.core.shifts import final_shifts, largest_shift, lumped_shifts, reduced_pencil, shifts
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
from coarsegrain.io.checks import choices, shown
from coarsegrain.io.names import find_names
from coarsegrain.io.options import checked_node_values
from coarsegrain.linalg import algebra, blocks
from coarsegrain.linalg.eigen.modes import find_modes
from coarsegrain.linalg.eigen.problem import Eigenproblem, Solution
from coarsegrain.linalg.pencil import Eigenpairs, Pencil, Selection
from coarsegrain.multilevel.quotas import apportioned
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
    "FeatureGeometry",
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
    "Options",
    "Partition",
    "Partitioner",
    "Pencil",
    "Projector",
    "ProjectorBuilder",
    "Purpose",
    "Quotas",
    "ROUNDING",
    "Reading",
    "Reducer",
    "Reduction",
    "Selection",
    "Series",
    "Shifts",
    "SizeError",
    "Solution",
    "Source",
    "Split",
    "Stochastic",
    "Structure",
    "Sweep",
    "System",
    "Task",
    "Tree",
    "algebra",
    "apportioned",
    "blaming",
    "blocks",
    "checked_node_values",
    "choices",
    "features",
    "final_shifts",
    "find_component",
    "find_modes",
    "find_names",
    "flux_between",
    "formatting",
    "from_edges",
    "hookimpl",
    "kernel",
    "largest_shift",
    "links_between",
    "lost_shares",
    "lumped",
    "lumped_shifts",
    "lumping_of",
    "merged_down",
    "mode_averages",
    "node_indices",
    "node_labels",
    "node_values",
    "note",
    "parallel_map",
    "plain",
    "prepared",
    "progress",
    "question_of",
    "recording",
    "reduced_pencil",
    "register",
    "require_memory",
    "shards",
    "shifts",
    "shown",
    "standard_charts",
    "start_of",
    "title",
    "usable_cores",
    "using_threads",
]
