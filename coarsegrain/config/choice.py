"""The stages that the user left open: the input suggests a purpose, and the purpose suggests the stages."""

from collections.abc import Mapping, Sequence
from typing import Any

from coarsegrain._util.errors import ConfigError, InputError
from coarsegrain.config.fitness import (
    STAGES,
    Facts,
    chosen,
    conflict,
    facts_of_graph,
    facts_of_system,
    lacking,
    names_that_fit,
    unmet,
)
from coarsegrain.config.model import SIZE_KEYS, Config, Plan
from coarsegrain.config.networks import keeps_the_slow_end
from coarsegrain.config.purpose import suggested_purpose
from coarsegrain.core import features
from coarsegrain.core.blame import blaming
from coarsegrain.core.component import Component
from coarsegrain.core.data import Graph, System
from coarsegrain.core.registry import find
from coarsegrain.core.stages import Evaluator, Structure
from coarsegrain.stages.backend import Threads
from coarsegrain.stages.evaluate.default import Default

Advice = Mapping[str, Sequence[Any]]
"""For each stage, choices as a config would name them, best first."""

STRUCTURE_OF_KIND = {
    "transitions": "stochastic",
    "counts": "stochastic",
    "rates": "generator",
    "matrix": "matrix",
}
LAST_RESORT: Advice = {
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
    for component in _with_purpose(config):
        if cause := conflict(component, config, {}):
            raise ConfigError(cause, component.stage)


def with_structure(config: Config, graph: Graph) -> Structure:
    """The structure that the user named, or else the one that suits the input and the named components."""
    facts = facts_of_graph(graph)
    advice = [*_advice_of_purpose(config, graph), *_advice_of_stages(config)]
    if graph.kind in STRUCTURE_OF_KIND:
        advice.insert(0, {"structure": [STRUCTURE_OF_KIND[graph.kind]]})
    if keeps_the_slow_end(config, graph):
        advice.insert(0, {"structure": [{"method": "matrix", "leading": "smallest"}]})
    if not graph.directed:
        advice.append({"structure": ["laplacian"]})
    config = _filled(config, "structure", advice, facts)
    _check_against_data(config, graph, facts)
    assert config.structure
    return config.structure


def planned(config: Config, system: System) -> Plan:
    """The config with its purpose, stages and evaluators decided, and their options fitted to the size."""
    graph, facts = system.graph, facts_of_system(system)
    if config.purpose:
        advice = [*_advice_of_purpose(config, graph), *_advice_of_stages(config)]
    else:  # a purpose that was only guessed yields to what the named stages prefer
        config = _with(config, purpose=_built("purpose", suggested_purpose(config, system)))
        advice = [*_advice_of_stages(config), *_advice_of_purpose(config, graph)]
    config = _with_stages(_with(config, structure=system.structure), advice, facts)
    config = _with(config, evaluate=_evaluators(config, graph, facts))
    _check_against_data(_with(config, purpose=None), graph, facts)
    for component in chosen(config):
        if not lacking(component.wants, config, facts):
            config = _with_options(config, component.prefers)

    plan = Plan.model_construct(**dict(config))
    sizes = plan.sizes(graph.size) or list(filter(None, [plan.partition.known_size(graph)]))
    modes = plan.projector.modes_wanted(max(sizes, default=None)) or plan.partition.modes_wanted()
    return plan.model_copy(update={"geometry": plan.geometry.fitted(system, sizes, modes)})


def purposes_for(graph: Graph) -> list[str]:
    """The names of the purposes that this input can serve."""
    return names_that_fit("purpose", Config(), facts_of_graph(graph))


def _advice_of_purpose(config: Config, graph: Graph) -> list[Advice]:
    if not config.purpose:
        return []
    with blaming(config.purpose):
        return [config.purpose.stages(graph, config.sizes(graph.size), config.tolerance)]


def _advice_of_stages(config: Config) -> list[Advice]:
    """The last stage first, since it knows best what it needs from the earlier ones."""
    return [component.prefers for component in reversed(chosen(config))]


def _with_stages(config: Config, advice: list[Advice], facts: Facts) -> Config:
    """With every stage filled. On a cluster a stage keeps its local default, if that runs there."""
    local = _with(config, backend=Threads())
    for stage in STAGES:
        local = _filled(local, stage, advice + _advice_of_stages(local), facts)
        as_on_threads = {stage: [getattr(local, stage)]}
        config = _filled(config, stage, [as_on_threads, *advice, *_advice_of_stages(config)], facts)
    return config


def _filled(config: Config, stage: str, advice: Sequence[Advice], facts: Facts) -> Config:
    """With the first choice that fits. One that lacks what it `wants` yields to the next in its list."""
    if getattr(config, stage):
        return config
    needs = {need for each in _with_purpose(config) for need in each.needed() if need.stage == stage}
    trials = []
    for wishes in (each.get(stage, ()) for each in [*advice, LAST_RESORT]):
        for wish in wishes:
            offer = _built(stage, wish)
            trial = _with(config, **{stage: offer})
            trials.append(trial)
            is_content = wish is wishes[-1] or not lacking(offer.wants, trial, facts)
            if is_content and needs <= offer.provided() and not unmet(offer, trial, facts):
                return trial
    return trials[0]  # nothing fits, and the check that follows says why


def _evaluators(config: Config, graph: Graph, facts: Facts) -> list[Evaluator]:
    """The user's list, with the default evaluators in place of the word `default`."""
    listed = [Default()] if config.evaluate is None else config.evaluate
    names = {each.name for each in listed}
    evaluators: list[Evaluator] = []
    for each in listed:
        if isinstance(each, Default):
            evaluators += [one for one in _default_evaluators(config, graph, facts) if one.name not in names]
            names |= {one.name for one in evaluators}
        else:
            evaluators.append(each)
    return evaluators


def _default_evaluators(config: Config, graph: Graph, facts: Facts) -> list[Evaluator]:
    """The first of the purpose's experiments that fits, and then all that the components prefer."""
    assert config.purpose
    found = {each.name: each for each in _fitting(config.purpose.experiments, config, facts)[:1]}
    for wish in _advice_of_purpose(config, graph)[0].get("evaluate", ()):
        evaluator = _built("evaluate", wish)
        if not unmet(evaluator, config, facts):  # the purpose's word outweighs what the evaluator wants
            found.setdefault(evaluator.name, evaluator)
    for advice in [*(each.prefers for each in chosen(config)), LAST_RESORT]:
        for evaluator in _fitting(advice.get("evaluate", ()), config, facts):
            found.setdefault(evaluator.name, evaluator)
    return list(found.values())


def _fitting(wishes: Sequence[Any], config: Config, facts: Facts) -> list[Evaluator]:
    offers = [_built("evaluate", wish) for wish in wishes]
    content = [each for each in offers if not lacking(each.wants, config, facts)]
    return [each for each in content if not unmet(each, config, facts)]


def _with_options(config: Config, preferences: Mapping[str, Any]) -> Config:
    """With the preferred value of each option, such as `geometry.count`, that the user left open."""
    for key, value in preferences.items():
        stage, _, option = key.partition(".")
        if option and getattr(component := getattr(config, stage), option, False) is None:
            config = _with(config, **{stage: component.model_copy(update={option: value})})
    return config


def _check_against_data(config: Config, graph: Graph, facts: Facts) -> None:
    for component in _with_purpose(config):
        if cause := conflict(component, config, facts):
            minds_signs = component.needed() & {features.NON_NEGATIVE, features.LAPLACIAN_WEIGHTS}
            places = graph.source.get("path"), graph.signed if minds_signs else None
            place = ", ".join(str(part) for part in places if part)
            raise InputError(f"{place}: {cause}" if place else cause)


def _with_purpose(config: Config) -> list[Component]:
    return [config.purpose, *chosen(config)] if config.purpose else chosen(config)


def _with(config: Config, **entries: Any) -> Config:
    return config.model_copy(update=entries)


def _built(stage: str, wish: Any) -> Any:
    """The component that a name, a mapping or an object stands for."""
    if isinstance(wish, str):
        return find(stage, wish)()
    if isinstance(wish, Component):
        return wish
    built = getattr(Config.model_validate({stage: wish}), stage)
    return built[0] if isinstance(built, list) else built
