"""Whether the cluster runs the same software as the driver."""

import importlib
import pkgutil
import sys
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from importlib.metadata import entry_points
from typing import Any

import cloudpickle
from pydantic import BaseModel

from coarsegrain.plugin import InputError

ESSENTIAL = {"coarsegrain": "coarsegrain", "coarsegrain_dask": "coarsegrain-dask"}
"""Module -> the package that holds it."""

Versions = Mapping[str, tuple[str, str | None]]
"""Module -> its package, and that package's version: empty if it has none, None if it does not import."""


def plugin_modules(value: Any) -> Iterator[str]:
    """The modules of the components in a config, but for those whose classes travel by value."""
    if isinstance(value, BaseModel):
        module = type(value).__module__
        by_value = {"__main__", *cloudpickle.list_registry_pickle_by_value()}
        is_named = getattr(sys.modules.get(module), type(value).__qualname__, None) is type(value)
        if is_named and not {module, module.partition(".")[0]} & {*ESSENTIAL, *by_value}:
            yield module
        value = [field for _, field in value]
    if isinstance(value, list):
        for item in value:
            if isinstance(item, BaseModel | list):
                yield from plugin_modules(item)


def versions(modules: Iterable[str]) -> Versions:
    packages = {
        entry.module.partition(".")[0]: (entry.dist.name, entry.dist.version)
        for entry in entry_points(group="coarsegrain")
        if entry.dist
    }
    found: dict[str, tuple[str, str | None]] = {"sys": ("Python", "{}.{}".format(*sys.version_info))}
    for module in modules:
        try:
            importlib.import_module(module)
        except ImportError:
            found[module] = module, None
        else:
            found[module] = packages.get(module.partition(".")[0], (module, ""))
    return found


async def check(who: str, run: Callable[..., Awaitable[Any]], plugins: list[str] | None) -> None:
    """Refuse `who` unless it has this very coarsegrain and, unless they are None, the `plugins` and Python.

    `run` gives what a function returns or raises there.
    """
    for module, package in ESSENTIAL.items():
        # A function of the standard library, since ours may be what is missing.
        version = await run(pkgutil.resolve_name, name := f"{module}:__version__")
        there = {module: (package, version if isinstance(version, str) else None)}
        _require_same({module: (package, pkgutil.resolve_name(name))}, there, who)
    if plugins is not None:
        if isinstance(there := await run(versions, plugins), Exception):
            raise InputError(f"{who} cannot load the plugins of this run ({there}); mend them there")
        _require_same(versions(plugins), there, who)


def _require_same(here: Versions, there: Versions, who: str) -> None:
    for module, (package, wanted) in here.items():
        found = there[module][1]
        if found is None or (found and wanted and found != wanted):
            cause = f"cannot import {package}" if found is None else f"has {package} {found}"
            raise InputError(
                f"{who} {cause}; install {f'{package} {wanted}'.strip()} there, as on this machine, "
                "and restart it"
            )
