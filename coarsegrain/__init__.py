"""Shrink a large sparse graph, Markov chain or matrix to a small one that behaves the same."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from coarsegrain._util.version import __version__ as __version__

# Each name is imported on first use, so that `import coarsegrain` and `--help` are instant.
_HOMES = {
    "api": ("coarsen", "eigenpairs", "run", "sweep"),
    "cluster.optimal": ("optimal_partition",),
    "output.result": ("Result", "open_result"),
    "core.registry": ("register",),
    "_util.errors": ("CoarsegrainError", "ConfigError", "ConvergenceError", "InputError", "PluginError"),
}
__all__ = [name for names in _HOMES.values() for name in names]

if TYPE_CHECKING:
    from coarsegrain.api import coarsen as coarsen
    from coarsegrain.api import eigenpairs as eigenpairs
    from coarsegrain.api import run as run
    from coarsegrain.api import sweep as sweep
    from coarsegrain.cluster.optimal import optimal_partition as optimal_partition
    from coarsegrain.output.result import Result as Result
    from coarsegrain.output.result import open_result as open_result


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])
