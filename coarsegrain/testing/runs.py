"""Runs of one component on sample inputs, with the other stages left to their defaults."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain import pipeline
from coarsegrain._util.errors import InputError
from coarsegrain.api import coarsen
from coarsegrain.config.choice import planned
from coarsegrain.config.source import Settings, with_input
from coarsegrain.core.blame import title
from coarsegrain.core.data import Reduction, Task
from coarsegrain.core.stages import Evaluator
from coarsegrain.output.result import Result

SIZE = 6
"""The size of the runs. One check doubles it, which is why a sample needs 12 nodes."""


@dataclass(frozen=True, eq=False)
class Sample:
    """An input on which to check a component."""

    data: Any
    settings: Mapping[str, Any]
    """Keywords of `coarsen` that go with the data."""

    def coarsen(self, **settings: Any) -> Result:
        return coarsen(self.data, **{**self.settings, **settings})


def expect(holds: Any, component: Any, duty: str) -> None:
    """Unless `holds`, fail with the message that the component must do its `duty`."""
    if not holds:
        raise AssertionError(f"{title(component)} must {duty}")


def settings_for(component: Any) -> dict[str, Any]:
    """The keywords of `coarsen` that put the component to work, with a size unless it sets its own."""
    settings = {
        "distance": {"geometry": {"method": "rows", "distance": component}},
        "solver": {"geometry": {"method": "eigen", "solver": component}},
        "load": {"load": {"format": component}},
    }.get(component.stage, {component.stage: component})
    if component.stage == "partition" and component.sets_size():
        return settings
    return settings | {"size": SIZE}


def accepted(
    component: Any, samples: Sequence[Sample], use: Callable[[Any], Any]
) -> Iterator[tuple[Any, Any]]:
    """Each sample with `use(sample)`, passing over those that are refused. It fails if all are."""
    refusals = []
    for sample in samples:
        try:
            yield sample, use(sample)
        except InputError as refusal:
            refusals.append(str(refusal))
    expect(
        len(refusals) < len(samples),
        component,
        f"accept one of the samples; pass your own. It said {refusals}",
    )


def results(component: Any, samples: Sequence[Sample]) -> Iterator[tuple[Any, Result]]:
    """Each sample that the component accepts, with the result of a whole run."""
    return accepted(component, samples, lambda sample: sample.coarsen(**settings_for(component)))


def tasks(component: Any, samples: Sequence[Sample]) -> Iterator[Task]:
    """What a partitioner would be given, for each sample that the component accepts."""

    def task(sample: Any) -> Task:
        settings, data = with_input(Settings({**sample.settings, **settings_for(component)}), sample.data)
        config = settings.config()
        system = pipeline.build_system(config, pipeline.load_graph(config, data))
        return Task(system, pipeline.build_geometry(planned(config, system), system))

    return (found for _, found in accepted(component, samples, task))


def reductions(component: Any, samples: Sequence[Sample]) -> Iterator[Reduction]:
    """L M R* of each sample that the component accepts, under the stages that would be chosen for it."""
    caught: list[Reduction] = []

    class Catcher(Evaluator):
        def evaluate(self, reduction: Reduction) -> Mapping[str, Any]:
            caught.append(reduction)
            return {}

    for sample, result in results(component, samples):
        chosen = {
            stage: result.config[stage] for stage in ("structure", "geometry", "partition", "projector")
        }
        sample.coarsen(size=SIZE, reduce="galerkin", evaluate=Catcher(), **chosen)
        yield caught.pop()


def dense(matrix: Any) -> np.ndarray:
    """A dense copy, which later changes to the original do not reach."""
    return matrix.toarray() if sp.issparse(matrix) else np.array(matrix)
