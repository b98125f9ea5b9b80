"""The class of each stage. A plugin subclasses one, names it and fills in its method."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from coarsegrain.core.charts import Chart, Tree
from coarsegrain.core.component import Component
from coarsegrain.core.data import Geometry, Graph, Partition, Projector, Reduction, Structure, System, Task
from coarsegrain.core.distance import Distance
from coarsegrain.core.verdict import Check

__all__ = [
    "Backend",
    "Distance",
    "Evaluator",
    "GeometryBuilder",
    "Partitioner",
    "ProjectorBuilder",
    "Purpose",
    "Reducer",
    "Structure",
]


class Purpose(Component):
    """What the small model is for. It suggests the stages, and its experiment grades the result.

    `needs` says which inputs it suits, and `prefers` lists its stages. Stages that the user names still win.
    """

    stage = "purpose"
    blockwise = True
    use: ClassVar[str] = ""
    """Plain words that complete "The small model is meant for ...". The report opens with them."""
    experiments: ClassVar[Sequence[Any]] = ()
    """Evaluators, by name or as mappings, that apply the full operator and the small one side by side.
    The first that fits the stages runs. Unless one of them gives a check that was not fitted, the result
    is Ungraded."""

    def stages(self, graph: Graph, sizes: Sequence[int], tolerance: float | None) -> Mapping[str, Any]:
        """`prefers`; override where the input or the size changes it. `sizes` is empty while unknown."""
        return self.prefers

    def subject(self, findings: Mapping[str, Any]) -> str:
        """The words that complete the headline "Faithful for ...", given the experiment's findings."""
        return self.label

    def is_experiment(self, evaluator: Evaluator) -> bool:
        """Whether the evaluator is one of its `experiments`, whatever the options."""
        names = [each if isinstance(each, str) else each["method"] for each in self.experiments]
        return evaluator.name in names


class GeometryBuilder(Component):
    """Places the nodes as points, and says how far a reduction is from keeping them."""

    stage = "geometry"
    error_meaning: ClassVar[str] = "error"
    """What `error` is, as a noun phrase for the report."""

    def fitted(self, system: System, sizes: Sequence[int], modes: int | None) -> Self:
        """Itself, with the options that depend on the run filled in.

        `sizes` is empty while unknown. `modes` is the number of eigenpairs that a later stage wants.
        """
        return self

    def build(self, system: System, seed: int) -> Geometry:
        raise NotImplementedError

    def error(self, reduction: Reduction) -> float:
        """The figure that `tolerance` bounds, measured on `reduction.lumped`."""
        raise NotImplementedError


class Partitioner(Component):
    """Groups the nodes. Write `partition`, or `prepare` if several sizes can share work."""

    stage = "partition"
    keeps_classes: ClassVar[bool] = False
    """It honours `Task.classes` itself."""
    meets_quotas: ClassVar[bool] = False
    """It gives each component the number of groups in `Task.quotas`."""
    balances: ClassVar[bool] = False
    """It keeps groups under `Task.cap`, and so takes the default cap."""
    nests: ClassVar[bool] = False
    """Its groups are unions of those in `Task.finer`."""
    verbatim: ClassVar[bool] = False
    """Its labels are the user's own, which no rule on components or closed classes may alter."""

    def sets_size(self) -> bool:
        """Whether it can do without a size. It is then asked for size 0 unless the user gave one."""
        return False

    def known_size(self, graph: Graph) -> int | None:
        """The size that it will set, if that is known before the geometry is."""
        return None

    def modes_wanted(self) -> int | None:
        """The number of eigenpairs that suits it, if it has a view."""
        return None

    def partition(self, task: Task, size: int) -> Partition | np.ndarray:
        """At most `size` groups: a label for each node, or a `Partition`."""
        raise NotImplementedError

    def prepare(self, task: Task) -> Callable[[int], Partition | np.ndarray]:
        """A function from a size to its partition. It may be called with any sizes, in any order."""
        return partial(self.partition, task)

    def figures(self, details: Mapping[str, Any]) -> Sequence[Chart | Tree]:
        """What the report draws of its partition's `details`."""
        return []


class ProjectorBuilder(Component):
    """Turns groups into the semi-projectors L and R."""

    stage = "projector"

    def modes_wanted(self, size: int | None) -> int | None:
        """The number of eigenpairs that suits it, if it has a view."""
        return None

    def build(self, system: System, geometry: Geometry, partition: Partition) -> Projector:
        raise NotImplementedError


class Reducer(Component):
    """Gives the reduced matrix."""

    stage = "reduce"

    def reduce(self, lumped: Reduction) -> Reduction:
        """The reduction, with its `matrix` and `details` replaced where L M R* can be bettered."""
        raise NotImplementedError

    def error_meaning(self, system: System) -> str | None:
        """What `error` is, as a noun phrase. None leaves the error to the geometry, on L M R*."""
        return None

    def error(self, reduction: Reduction) -> float:
        """The figure that `tolerance` bounds, measured on the matrix that `reduce` gave."""
        raise NotImplementedError


class Evaluator(Component):
    """Measures a reduction. Its findings become the report's section of its name."""

    stage = "evaluate"

    def evaluate(self, reduction: Reduction) -> Mapping[str, Any]:
        """Numbers, text, arrays, and lists and mappings of those."""
        raise NotImplementedError

    def summarise(self, findings: Mapping[str, Any]) -> Sequence[str]:
        """A few lines for the end of a run."""
        return []

    def columns(self, findings: Mapping[str, Any]) -> Mapping[str, Any]:
        """Its scores in a sweep's table, by column name. By default each finding that is one number."""
        return {
            f"{self.label}.{key}": value
            for key, value in findings.items()
            if isinstance(value, Real | np.bool_)
        }

    def checks(self, findings: Mapping[str, Any]) -> Sequence[Check]:
        """The questions that its findings answer in the verdict."""
        return []

    def figures(self, findings: Mapping[str, Any]) -> Sequence[Chart | Tree]:
        """What the report draws of its findings."""
        return []


class Backend(Component):
    """Decides where the matrix's row blocks live and run."""

    stage = "backend"
    sharded: ClassVar[bool] = False
    """Its matrices are `Sharded`, so only blockwise components can run."""

    def session(self) -> AbstractContextManager[Any]:
        """Holds the backend's resources for one run."""
        raise NotImplementedError

    def check(self, config: Any) -> None:
        """Raise if its workers cannot run this config. Called inside the session, before any loading."""

    def load(self, options: Any, read_here: Callable[[], Graph]) -> Graph:
        """The input that the `load` options describe. `read_here` reads it whole, in this process."""
        return read_here()

    def map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """Whole runs side by side, for a sweep. A run that dies gives its exception as its result."""
        raise NotImplementedError
