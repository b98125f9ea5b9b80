"""Which components fit together, and which to take where the user named none."""

from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import chain
from typing import Any

import scipy.sparse as sp

from coarsegrain._util.errors import ConfigError, InputError
from coarsegrain.config.model import SIZE_KEYS, Config, Plan
from coarsegrain.core import features
from coarsegrain.core.blame import title
from coarsegrain.core.component import Component
from coarsegrain.core.data import Graph, System
from coarsegrain.core.features import Feature
from coarsegrain.core.registry import components, find
from coarsegrain.core.stages import Structure
from coarsegrain.multilevel.locality import is_map
from coarsegrain.stages.backend import Threads

STAGES = ("structure", "geometry", "partition", "projector", "reduce")

STRUCTURE_OF_KIND = {
    "transitions": "stochastic",
    "counts": "stochastic",
    "rates": "generator",
    "matrix": "matrix",
}
FOR_UNDIRECTED = {"structure": ["laplacian"]}
FOR_DIRECTED = {"structure": ["adjacency"], "geometry": ["rows"]}
FOR_MAPS = {"geometry": ["symmetrised"]}
FOR_A_CHAINS_TOLERANCE = {"partition": ["energy"]}
"""If the chain is reversible, these groups keep its eigenvalues with about half as many."""
WITH_FEATURES = {"geometry": ["features"]}
LAST_RESORT = {
    "structure": ["adjacency", "laplacian", "stochastic"],
    "geometry": ["eigen", "rows"],
    "partition": ["kmeans"],
    "projector": ["structural", "mean"],
    "reduce": ["galerkin"],
    "evaluate": ["structure"],
}


def check(config: Config, sized: bool = True) -> None:
    """Refuse a senseless config before any data is read."""
    sets_size = config.partition and config.partition.sets_size()
    if sized and not sets_size and all(getattr(config, key) is None for key in SIZE_KEYS):
        raise ConfigError("say how small: give size, ratio or tolerance")
    for component in _chosen(config):
        if conflict := _conflict(component, config, {}):
            raise ConfigError(conflict, component.stage)


def with_structure(config: Config, graph: Graph) -> Structure:
    facts = _facts(graph)
    config = _filled(config, "structure", graph, facts)
    _check_against_data(config, graph, facts)
    assert config.structure
    return config.structure


def planned(config: Config, system: System) -> Plan:
    graph = system.graph
    hermitian, markov = system.pencil.hermitian, features.CHAIN in system.structure.provided()
    facts = _facts(graph) | {features.SELF_ADJOINT: hermitian, features.GRAPH_OR_CHAIN: hermitian or markov}
    config = local = config.model_copy(update={"structure": system.structure})
    if config.backend.sharded:  # a stage keeps its local default, if that runs there
        local = config.model_copy(update={"backend": Threads()})
    for stage in STAGES:
        local = _filled(local, stage, graph, facts)
        config = _filled(config, stage, graph, facts, getattr(local, stage))
    if config.evaluate is None:
        wishes = [wish for each in _chosen(config) for wish in each.prefers.get("evaluate", ())]
        offers = [_built("evaluate", wish) for wish in wishes + LAST_RESORT["evaluate"]]
        offers = [each for each in offers if not _lacking(each.wants, config, facts)]
        fitting = {each.name: each for each in offers if not _unmet(each, config, facts)}
        config = config.model_copy(update={"evaluate": list(fitting.values())})
    _check_against_data(config, graph, facts)
    for each in _chosen(config):
        config = config if _lacking(each.wants, config, facts) else _with_options(config, each.prefers)
    plan = Plan.model_construct(**dict(config))
    sizes = plan.sizes(graph.size) or list(filter(None, [plan.partition.known_size(graph)]))
    modes = plan.projector.modes_wanted(max(sizes, default=None)) or plan.partition.modes_wanted()
    return plan.model_copy(update={"geometry": plan.geometry.fitted(system, sizes, modes)})


def _with_options(config: Config, preferences: Mapping[str, Any]) -> Config:
    """With the preferred value of each option, such as `geometry.count`, that the user left open."""
    for key, value in preferences.items():
        stage, _, option = key.partition(".")
        if option and getattr(component := getattr(config, stage), option, False) is None:
            config = config.model_copy(update={stage: component.model_copy(update={option: value})})
    return config


def _facts(graph: Graph) -> dict[Feature, bool]:
    return {
        features.NON_NEGATIVE: not graph.signed,
        features.LAPLACIAN_WEIGHTS: graph.laplacian or not graph.signed,
    }


def _chosen(config: Config) -> list[Component]:
    return [each for stage in STAGES if (each := getattr(config, stage))] + list(config.evaluate or ())


def _built(stage: str, wish: Any) -> Component:
    if isinstance(wish, str):
        return find(stage, wish)()
    built = getattr(Config.model_validate({stage: wish}), stage)
    return built[0] if isinstance(built, list) else built


def _wishes(config: Config, stage: str, graph: Graph) -> Iterator[Sequence[Any]]:
    """Lists of choices for a stage, best first. A later stage knows better what it wants."""
    if stage == "structure" and graph.kind in STRUCTURE_OF_KIND:
        yield [STRUCTURE_OF_KIND[graph.kind]]
    if graph.features is not None:
        yield WITH_FEATURES.get(stage, ())
    if config.tolerance and config.structure and features.CHAIN in config.structure.provided():
        yield () if graph.trajectories else FOR_A_CHAINS_TOLERANCE.get(stage, ())
    yield from (each.prefers.get(stage, ()) for each in reversed(_chosen(config)))
    if graph.directed and stage in FOR_MAPS and _suits_regions(config, graph):
        yield FOR_MAPS[stage]
    yield (FOR_DIRECTED if graph.directed else FOR_UNDIRECTED).get(stage, ())
    yield LAST_RESORT.get(stage, ())


def _suits_regions(config: Config, graph: Graph) -> bool:
    if config.partition:
        return features.REGIONS in config.partition.provided()
    return graph.kind == "graph" and sp.issparse(graph.matrix) and is_map(graph.matrix)


def _filled(
    config: Config, stage: str, graph: Graph, facts: dict[Feature, bool], first: Component | None = None
) -> Config:
    """With the first choice that fits. One that lacks what it `wants` yields to the next in its list."""
    if getattr(config, stage):
        return config
    offers = []
    for wishes in chain([[first] if first else []], _wishes(config, stage, graph)):
        for wish in wishes:
            offer = _built(stage, wish)
            offers.append(trial := config.model_copy(update={stage: offer}))
            wanted = {need for each in _chosen(config) for need in each.needed() if need.stage == stage}
            content = wish is wishes[-1] or not _lacking(offer.wants, trial, facts)
            if content and wanted <= offer.provided() and not _unmet(offer, trial, facts):
                return trial
    return offers[0]  # nothing fits, and the check that follows says why


def _check_against_data(config: Config, graph: Graph, facts: dict[Feature, bool]) -> None:
    for component in _chosen(config):
        if conflict := _conflict(component, config, facts):
            signed = graph.signed if any(need.stage == "load" for need in component.needed()) else None
            place = ", ".join(str(part) for part in (graph.source.get("path"), signed) if part)
            raise InputError(f"{place}: {conflict}" if place else conflict)


def _unmet(component: Component, config: Config, facts: dict[Feature, bool]) -> str | None:
    if config.backend.sharded and not component.runs_on_blocks():
        return f"needs the whole matrix, which {title(config.backend)} never gathers"
    return _lacking(
        component.needed() | (component.needs_on_blocks if config.backend.sharded else set()), config, facts
    )


def _lacking(needs: Set[Feature], config: Config, facts: dict[Feature, bool]) -> str | None:
    for need in sorted(needs, key=lambda each: each.meaning):
        if not facts.get(need, True):
            return f"needs {need.meaning}, and the input does not give that"
        if need.stage in STAGES and (giver := getattr(config, need.stage)) and need not in giver.provided():
            return f"needs {need.meaning}, which {title(giver)} does not give"
    return None


def _conflict(component: Component, config: Config, facts: dict[Feature, bool]) -> str | None:
    """Why the component does not fit those already chosen, and what would."""
    if not (cause := _unmet(component, config, facts)):
        return None
    plain = [
        each
        for each in components(component.stage)
        if not any(f.is_required() for f in each.model_fields.values())
    ]
    fitting = sorted(each.name for each in plain if not _unmet(each(), config, facts))
    fitting = [name + " with its default options" * (name == component.name) for name in fitting]
    return f"{title(component)} {cause}" + (f"; these would fit: {', '.join(fitting)}" if fitting else "")
