"""A digest of everything that a kernel's machine code is built from.

numba inlines the kernels that a kernel calls, and freezes the global constants that it reads. So the digest
follows each global name in the bytecode to its value, and on through every function that is not a library's.
Docstrings, comments and line numbers are left out, so that editing them compiles nothing.
"""

import hashlib
import inspect
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, cast

import numpy as np
from numba.core import types
from numba.core.dispatcher import Dispatcher

_LIBRARIES = sys.stdlib_module_names | {"llvmlite", "numba", "numpy", "scipy"}


def fingerprint(*values: Any) -> str:
    """A hexadecimal digest of functions, numba types and plain values that is the same in every process."""
    text = "\n".join(_describe(values, set()))
    return hashlib.sha256(text.encode()).hexdigest()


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
    names = sorted(set(_names(code)))
    scopes = [function.__globals__]  # it grows: in `helpers.scale`, the second name is found in the module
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
