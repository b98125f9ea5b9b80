"""The config: the pipeline's stages and the size."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SerializeAsAny,
    field_validator,
    model_validator,
)

from coarsegrain._util.errors import ConfigError, InputError
from coarsegrain.core.component import Options
from coarsegrain.core.paths import FilePath
from coarsegrain.core.stages import (
    Backend,
    Evaluator,
    GeometryBuilder,
    Partitioner,
    ProjectorBuilder,
    Purpose,
    Reducer,
    Structure,
)
from coarsegrain.io import Load
from coarsegrain.stages.backend import Threads
from coarsegrain.stages.partition.constraints import Constraints

SIZE_KEYS = ("size", "ratio", "tolerance")
Ratio = Annotated[float, Field(gt=0, le=1)]


class Config(Options):
    """A run of the pipeline. A stage that is left out is chosen to suit the purpose and the other stages."""

    load: Load = Field(default_factory=Load)
    """The input: a path, or a mapping of options."""
    purpose: SerializeAsAny[Purpose] | None = None
    """What the small model is for. It suggests the stages, and names the experiment that grades it."""
    structure: SerializeAsAny[Structure] | None = None
    """The matrix that stands for the input."""
    geometry: SerializeAsAny[GeometryBuilder] | None = None
    """What makes two nodes alike."""
    partition: SerializeAsAny[Partitioner] | None = None
    """How the nodes are grouped."""
    size: PositiveInt | Annotated[list[PositiveInt], Field(min_length=1)] | None = None
    """The number of groups, or a list of numbers."""
    ratio: Ratio | Annotated[list[Ratio], Field(min_length=1)] | None = None
    """Groups per node, or a list of ratios."""
    tolerance: PositiveFloat | None = None
    """Find a small size whose error is at most this."""
    constraints: Constraints = Field(default_factory=Constraints)
    """Rules that the groups obey."""
    projector: SerializeAsAny[ProjectorBuilder] | None = None
    """How groups become the semi-projectors L and R."""
    reduce: SerializeAsAny[Reducer] | None = None
    """How the reduced matrix is formed."""
    evaluate: list[SerializeAsAny[Evaluator]] | None = None
    """What the report measures. `[default, mine]` adds an evaluator to the purpose's own."""
    backend: SerializeAsAny[Backend] = Field(default_factory=Threads)
    """Where the work runs."""
    output: FilePath | None = None
    """The folder to write."""
    seed: NonNegativeInt = 0
    """The same input and seed give the same result."""
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] | None = None
    """Values to try, by dotted key. Every combination is run, side by side, for one comparison table."""

    @field_validator("evaluate", mode="before")
    @classmethod
    def _one_is_a_list(cls, value: Any) -> Any:
        return value if value is None or isinstance(value, list | tuple) else [value]

    @field_validator("backend", mode="before")
    @classmethod
    def _an_executor_is_a_client(cls, value: Any) -> Any:
        return {"client": value} if hasattr(value, "submit") else value

    @field_validator(*SIZE_KEYS, mode="before")
    @classmethod
    def _plain_numbers(cls, value: Any) -> Any:
        if isinstance(value, bool):
            raise ConfigError("give a number")
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else value

    @model_validator(mode="after")
    def _one_way_to_size(self) -> Self:
        given = [key for key in SIZE_KEYS if getattr(self, key) is not None]
        if len(given) > 1:
            raise ConfigError(f"give only one of {' and '.join(given)}", given[-1])
        return self

    def sizes(self, nodes: int) -> list[int]:
        """The sizes asked for, largest first; none under a tolerance or if the partitioner sets its own."""
        if self.ratio is not None:
            sizes = [max(1, round(ratio * nodes)) for ratio in np.atleast_1d(self.ratio).tolist()]
        else:
            sizes = [] if self.size is None else np.atleast_1d(self.size).tolist()
        if max(sizes, default=0) > nodes:
            where = self.load.path or "the input"
            raise InputError(
                f"size {max(sizes):,} is above the {nodes:,} nodes of {where}; ask for fewer groups"
            )
        return sorted(set(sizes), reverse=True)


class Plan(Config):
    """A config with every stage decided."""

    purpose: SerializeAsAny[Purpose]
    structure: SerializeAsAny[Structure]
    geometry: SerializeAsAny[GeometryBuilder]
    partition: SerializeAsAny[Partitioner]
    projector: SerializeAsAny[ProjectorBuilder]
    reduce: SerializeAsAny[Reducer]
    evaluate: list[SerializeAsAny[Evaluator]]
