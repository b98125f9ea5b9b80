"""Whether the cluster runs the same software as the driver."""

import importlib
import sys
from collections.abc import Iterable, Iterator, Mapping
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


def require_same(here: Versions, there: Versions, who: str) -> None:
    for module, (package, wanted) in here.items():
        found = there[module][1]
        if found is None or (found and wanted and found != wanted):
            cause = f"cannot import {package}" if found is None else f"has {package} {found}"
            raise InputError(
                f"{who} {cause}; install {f'{package} {wanted}'.strip()} there, as on this machine, "
                "and restart it"
            )
