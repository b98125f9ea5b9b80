"""The one way that kernels are compiled and cached.

numba keys its cache on the kernel's own file, although the machine code also holds every kernel that it
calls and every constant that it reads. Here the key is a digest of exactly those.
"""

import hashlib
import inspect
import logging
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, cast

import numba
import numpy as np
from numba.core import caching, types
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys

_LIBRARIES = sys.stdlib_module_names | {"llvmlite", "numba", "numpy", "scipy"}


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile on first use, serial and without the GIL. Use as `@kernel` or `@kernel(fastmath=True)`.

    `options` go to `numba.njit`. Its `parallel=True` aborts under concurrent threads, so parallel work
    goes through `parallel_map`.
    """
    if function is None:
        return partial(kernel, **options)
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}
    compiled: Any = numba.njit(**options)(function)
    try:
        compiled._cache = _DependencyCache(function, options)
    except RuntimeError:  # no cache folder is writable
        compiled._cache = _NoCache()
    return compiled


@cache
def _announce(outlook: str) -> None:
    """Once in a process. It goes to the log and not to the report, which must not depend on the cache."""
    logging.getLogger("coarsegrain").warning(
        "coarsegrain is compiling its kernels for this machine. %s", outlook
    )


class _NoCache(caching.NullCache):
    def load_overload(self, signature: Any, context: Any) -> None:
        _announce("Every run will be this slow, unless NUMBA_CACHE_DIR names a folder that it can write to.")


class _DependencyCache(caching.FunctionCache):
    """One file for each digest, so that an entry of older code is never even opened."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        super().__init__(function)
        self._inputs = (function, options, np.__version__, sys.implementation.cache_tag)

    def load_overload(self, signature: Any, context: Any) -> Any:
        self._open(signature)
        # numba would first load all that it needs to compile, which takes longer than a small run.
        # Machine code only needs its runtime, and the secret of its string hashes.
        rtsys.initialize(context)
        import_module("numba.cpython.hashing")
        compiled = None
        with suppress(OSError):
            compiled = self._load_overload(signature, context)
        if compiled is None:
            _announce("That makes the first use of each method slow; later runs skip it.")
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        self._open(signature)
        with suppress(OSError):  # a full disk only costs the next run its compilation
            super().save_overload(signature, compiled)

    def _open(self, signature: Any) -> None:
        text = "\n".join(_describe((*self._inputs, signature), set()))
        digest = hashlib.sha256(text.encode()).hexdigest()[:20]
        name = f"{self._py_func.__name__.strip('<>')}-{digest}"
        self._cache_file = caching.IndexDataCacheFile(self.cache_path, name, digest)


def _describe(value: Any, seen: set[Any]) -> Iterator[str]:
    """Text that changes whenever the machine code that is built from `value` would."""
    if isinstance(value, Dispatcher):
        yield from _describe((value.py_func, value.targetoptions), seen)
    elif isinstance(value, FunctionType | type):
        yield f"{value.__module__}.{value.__qualname__}{getattr(value, '_fields', '')}"
        if isinstance(value, FunctionType) and value not in seen and not _is_library(value.__module__):
            seen.add(value)
            yield from _describe_function(value, seen)
    elif isinstance(value, CodeType):
        yield f"{value.co_code.hex()}{value.co_names}{value.co_varnames}"
        yield from _describe(value.co_consts, seen)
    elif isinstance(value, types.BaseTuple):
        yield from _describe((getattr(value, "instance_class", None), *cast(Any, value)), seen)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
    elif isinstance(value, tuple | list):
        yield f"{len(value)}{getattr(value, '_fields', '')}"
        for item in value:
            yield from _describe(item, seen)
    elif isinstance(value, dict):
        yield from _describe(sorted(value.items(), key=lambda item: str(item[0])), seen)
    elif isinstance(value, set | frozenset):
        yield repr(sorted(map(repr, value)))
    elif isinstance(value, ModuleType):
        yield value.__name__
    elif inspect.isfunction(definition := getattr(value, "_defn", None)):
        # An intrinsic. Its file also registers types and operators, which no name leads to.
        yield from _describe((definition, _source(definition)), seen)
    else:
        yield re.sub(" at 0x[0-9a-fA-F]+", "", repr(value))


def _describe_function(function: FunctionType, seen: set[Any]) -> Iterator[str]:
    code = function.__code__
    undocumented = tuple(None if each is function.__doc__ else each for each in code.co_consts)
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    yield from _describe((code.replace(co_consts=undocumented), function.__defaults__, cells), seen)
    names, scopes = sorted(set(_names(code))), [function.__globals__]
    for scope in scopes:
        for value in [scope[name] for name in names if name in scope]:
            yield from _describe(value, seen)
            if isinstance(value, FunctionType) and not _is_library(value.__module__):
                yield _source(value)  # a kernel can call it only through an overload, written beside it
            is_own_module = isinstance(value, ModuleType) and not _is_library(value.__name__)
            if is_own_module and all(vars(value) is not each for each in scopes):
                scopes.append(vars(value))


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


def _is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _LIBRARIES


def _source(function: FunctionType) -> str:
    path = Path(function.__code__.co_filename)
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else ""
