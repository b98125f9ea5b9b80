"""Errors that name the component at fault, and the plugin that it came from."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from coarsegrain._util.errors import CoarsegrainError, PluginError
from coarsegrain._util.run_log import stage
from coarsegrain.core.component import Component
from coarsegrain.core.registry import is_built_in, provider_of


def title(component: Component) -> str:
    """The component as messages name it, such as "partition 'metis' (from coarsegrain-metis)"."""
    provider = provider_of(type(component))
    origin = "" if is_built_in(provider) else f" (from {provider})"
    return f"{component.stage} '{component.label}'{origin}"


def require(holds: Any, component: Component, duty: str) -> None:
    """Unless `holds`, raise a `PluginError` that says that the component must do its `duty`."""
    if not holds:
        raise PluginError(f"{title(component)} must {duty}")


@contextmanager
def blaming(component: Component) -> Iterator[None]:
    """Name the plugin in any error that it did not mean for the user."""
    try:
        yield
    except (CoarsegrainError, MemoryError):
        raise
    except Exception as fault:
        if is_built_in(provider_of(type(component))):
            raise
        raise PluginError(f"{title(component)} failed: {type(fault).__name__}: {fault}") from fault


@contextmanager
def running(component: Component) -> Iterator[None]:
    """A component's turn in the pipeline: timed, shown as progress, and blamed for its errors."""
    with stage(component.stage), blaming(component):
        yield
