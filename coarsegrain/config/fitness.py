"""Whether a component fits the input and the other components, and if not, why."""

from collections.abc import Mapping, Set

from coarsegrain.config.model import Config
from coarsegrain.core import features
from coarsegrain.core.blame import title
from coarsegrain.core.component import Component
from coarsegrain.core.data import Graph, System
from coarsegrain.core.features import Feature
from coarsegrain.core.registry import components

STAGES = ("structure", "geometry", "partition", "projector", "reduce")
Facts = Mapping[Feature, bool]
"""What the data is known to give or to lack. A feature that is not listed is taken to be given."""


def chosen(config: Config) -> list[Component]:
    """The stages that are decided so far, in the pipeline's order, and then the evaluators."""
    stages = [getattr(config, stage) for stage in STAGES]
    return [each for each in stages if each] + list(config.evaluate or ())


def facts_of_graph(graph: Graph) -> Facts:
    return {
        features.NON_NEGATIVE: not graph.signed,
        features.LAPLACIAN_WEIGHTS: graph.laplacian or not graph.signed,
        features.NETWORK: graph.kind not in ("transitions", "counts", "rates"),
        features.UNDIRECTED: not graph.directed,
        features.NODE_FEATURES: graph.features is not None,
    }


def facts_of_system(system: System) -> Facts:
    is_symmetric = system.pencil.hermitian
    is_chain = features.CHAIN in system.structure.provided()
    return {
        **facts_of_graph(system.graph),
        features.SELF_ADJOINT: is_symmetric,
        features.GRAPH_OR_CHAIN: is_symmetric or is_chain,
    }


def lacking(needs: Set[Feature], config: Config, facts: Facts) -> str | None:
    """The first of `needs` that the input or a chosen stage does not give, in words."""
    for need in sorted(needs, key=lambda each: each.meaning):
        if not facts.get(need, True):
            return f"needs {need.meaning}, and the input does not give that"
        giver = getattr(config, need.stage) if need.stage in STAGES else None
        if giver and need not in giver.provided():
            return f"needs {need.meaning}, which {title(giver)} does not give"
    return None


def unmet(component: Component, config: Config, facts: Facts) -> str | None:
    """Why the component cannot run, or None if it can."""
    if not config.backend.sharded:
        return lacking(component.needed(), config, facts)
    if not component.runs_on_blocks():
        return f"needs the whole matrix, which {title(config.backend)} never gathers"
    return lacking(component.needed() | component.needs_on_blocks, config, facts)


def names_that_fit(stage: str, config: Config, facts: Facts) -> list[str]:
    """The components of a stage that can run with their default options."""
    names = []
    for kind in components(stage):
        has_defaults = not any(option.is_required() for option in kind.model_fields.values())
        if has_defaults and not unmet(kind(), config, facts):
            names.append(kind.name)
    return names


def conflict(component: Component, config: Config, facts: Facts) -> str | None:
    """Why the component does not fit those already chosen, and what would. None if it fits."""
    cause = unmet(component, config, facts)
    if not cause:
        return None
    others = [
        f"{name} with its default options" if name == component.name else name
        for name in sorted(names_that_fit(component.stage, config, facts))
    ]
    return f"{title(component)} {cause}" + (f"; these would fit: {', '.join(others)}" if others else "")
