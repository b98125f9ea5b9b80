"""Shrink a large sparse graph, Markov chain or matrix to a small one that behaves the same."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from coarsegrain._util.errors import CoarsegrainError, ConfigError, ConvergenceError, InputError, PluginError
from coarsegrain._util.version import __version__ as __version__

__all__ = [
    "CoarsegrainError",
    "ConfigError",
    "ConvergenceError",
    "InputError",
    "PluginError",
    "Result",
    "coarsen",
    "eigenpairs",
    "open_result",
    "optimal_partition",
    "register",
    "run",
    "sweep",
]

if TYPE_CHECKING:
    from coarsegrain.api import coarsen, eigenpairs, run, sweep
    from coarsegrain.cluster.optimal import optimal_partition
    from coarsegrain.core.registry import register
    from coarsegrain.output.result import Result, open_result
else:
    # These are imported on first use, so that `import coarsegrain` and `--help` are instant.
    _HOMES = {
        "api": ("coarsen", "eigenpairs", "run", "sweep"),
        "cluster.optimal": ("optimal_partition",),
        "core.registry": ("register",),
        "output.result": ("Result", "open_result"),
    }

    def __getattr__(name: str) -> Any:
        for module, names in _HOMES.items():
            if name in names:
                import_module(f"{__name__}._util.memory").require_address_space()
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])
