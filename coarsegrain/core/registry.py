"""Finds components through pluggy. Built-ins come in through the same hooks as any plugin."""

import difflib
import importlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from types import SimpleNamespace
from typing import Any, TypeVar

import pluggy

from coarsegrain._util.errors import ConfigError, PluginError

PROJECT = "coarsegrain"
HOOKS = {
    "load": "coarsegrain_loaders",
    "purpose": "coarsegrain_purposes",
    "structure": "coarsegrain_structures",
    "geometry": "coarsegrain_geometries",
    "distance": "coarsegrain_distances",
    "solver": "coarsegrain_eigensolvers",
    "partition": "coarsegrain_partitioners",
    "projector": "coarsegrain_projectors",
    "reduce": "coarsegrain_reducers",
    "evaluate": "coarsegrain_evaluators",
    "backend": "coarsegrain_backends",
}
BUILT_IN = "coarsegrain.built_in"
IN_SESSION = "this program"
Class = TypeVar("Class", bound=type)

hookimpl = pluggy.HookimplMarker(PROJECT)


@dataclass
class Registry:
    """The known components. A *provider* is the package that a component comes from."""

    components: dict[str, dict[str, dict[str, Any]]] = field(default_factory=lambda: {s: {} for s in HOOKS})
    """stage -> name -> provider -> class."""
    faults: dict[str, str] = field(default_factory=dict)
    """provider -> why it could not be loaded."""

    def add(self, provider: str, load: Callable[[], Any]) -> None:
        """Take in one plugin, whole or not at all. Its fault is kept for the runs that miss it."""
        try:
            self.take(provider, load())
        except (Exception, SystemExit) as fault:
            self.faults[provider] = f"{type(fault).__name__}: {fault}"

    def take(self, provider: str, plugin: Any) -> None:
        """Take in all of a plugin's components, or raise before taking any."""
        for component in list(_offered(plugin)):
            self.components[component.stage].setdefault(component.name, {})[provider] = component


def _offered(plugin: Any) -> Iterable[Any]:
    manager = pluggy.PluginManager(PROJECT)
    hookspec = pluggy.HookspecMarker(PROJECT)
    manager.add_hookspecs(SimpleNamespace(**{hook: hookspec(lambda: None) for hook in HOOKS.values()}))  # type: ignore[arg-type]
    manager.register(plugin)
    manager.check_pending()
    if not manager.get_hookcallers(plugin):
        raise PluginError("it has no function marked with @hookimpl")
    for stage, hook in HOOKS.items():
        for components in getattr(manager.hook, hook)():
            yield from (_checked(component, stage) for component in components)


def _checked(component: Any, stage: str | None) -> Any:
    if not isinstance(component, type) or stage is None or getattr(component, "stage", None) != stage:
        raise PluginError(f"{component!r} is not a {stage or 'component'} class")
    if not getattr(component, "name", ""):
        raise PluginError(f"{component.__name__} has no `name`")
    return component


@cache
def registry() -> Registry:
    """The built-in components and those of the installed plugins, which are loaded on the first call."""
    found = Registry()
    found.take(BUILT_IN, importlib.import_module(BUILT_IN))
    for entry in entry_points(group=PROJECT):
        found.add(entry.dist.name if entry.dist else entry.name, entry.load)
    return found


def is_built_in(provider: str) -> bool:
    """Whether a provider is a part of this package."""
    return provider.startswith(f"{PROJECT}.")


def provider_of(component: Any) -> str:
    """Where a component class comes from: its plugin, or its module if it was never registered."""
    providers = registry().components[component.stage].get(component.name, {})
    return next((who for who, each in providers.items() if each is component), component.__module__)


def unambiguous_name(component: Any) -> str:
    """The name by which `find` gives this very class."""
    provider = provider_of(component)
    namesakes = registry().components[component.stage].get(component.name, {})
    contested = len(namesakes) > 1 and provider in namesakes and not is_built_in(provider)
    return f"{provider}:{component.name}" if contested else component.name or component.__name__


def register(component: Class) -> Class:
    """Make a component class known by its name, without packaging. Usable as a class decorator.

    Registering a name again replaces the earlier class, so a notebook cell can be rerun.

    Args:
        component: A subclass of one of the stages in `coarsegrain.plugin`, with a `name`.

    Example:
        >>> import coarsegrain as cg, networkx as nx, numpy as np
        >>> from coarsegrain.plugin import Partitioner
        >>> @cg.register
        ... class Stripes(Partitioner):
        ...     name = "stripes"
        ...     def partition(self, task, size):
        ...         return np.arange(task.system.graph.size) % size
        >>> cg.coarsen(nx.path_graph(4), size=2, partition="stripes").labels.tolist()
        [0, 1, 0, 1]
    """
    checked = _checked(component, getattr(component, "stage", None))
    registry().components[checked.stage].setdefault(checked.name, {})[IN_SESSION] = component
    return component


def components(stage: str) -> list[Any]:
    """Every class of a stage, built-ins first."""
    return [each for providers in registry().components[stage].values() for each in providers.values()]


def find(stage: str, name: Any) -> Any:
    """The class called `name`, or `provider:name` where two plugins use one name."""
    known = registry().components[stage]
    choices = f"choose from {', '.join(sorted(known))}"
    if not isinstance(name, str):
        raise ConfigError(f"give a name, or a mapping with `method`; {choices}")
    provider, _, short = name.rpartition(":")
    providers = known.get(short) or known.get(short.lower(), {})
    if provider:
        wanted = [each for each in providers if each == provider]
    else:  # a plugin never displaces a built-in: runs that do not ask for it must not change
        wanted = [each for each in providers if is_built_in(each)] or list(providers)
    if len(wanted) == 1:
        return providers[wanted[0]]
    if wanted:
        spelt = " or ".join(f"'{each}:{short}'" for each in wanted)
        raise ConfigError(f"{' and '.join(wanted)} both provide '{short}'; write {spelt}")
    broken = "".join(f"; plugin {who} failed to load ({why})" for who, why in registry().faults.items())
    raise ConfigError(f"unknown name '{name}'{suggestion(short, known)}; {choices}{broken}")


def suggestion(word: str, known: Iterable[str]) -> str:
    """A "did you mean" hint for a message, with the nearest known word, or nothing if none is near."""
    close = difflib.get_close_matches(word.lower(), list(known), n=1)
    return f" (did you mean '{close[0]}'?)" if close else ""
