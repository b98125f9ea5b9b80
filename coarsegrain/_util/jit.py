"""The one way that kernels are compiled and cached.

numba's public cache (`cache=True`) does not serve, for three reasons. It is keyed on the kernel's own file,
although the machine code also holds every kernel that it calls and every constant that it reads. It raises
on a damaged entry, and after a failed write its index can point at another CPU's code. And it loads the
whole compiler before the first entry, which takes longer than a small run.

So the cache here plugs into numba's private parts, and `pyproject.toml` caps numba at the newest release
that CI tests. Each entry is one file, with no index. Its name is a digest of the code, the argument types,
the CPU and the libraries' versions, and it begins with a checksum. Whatever fails that checksum is a miss.
"""

import hashlib
import logging
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, serialize
from numba.core.runtime import rtsys

from coarsegrain._util.fingerprint import fingerprint

_CHECKSUM_BYTES = hashlib.sha256().digest_size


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
        compiled._cache = _KernelCache(function, options)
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


class _KernelCache(caching.NullCache):
    """The machine code of one kernel. numba calls `load_overload` before it compiles, and the other after."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self._function, self._options = function, options
        self._format = caching.CompileResultCacheImpl(function)
        self._folder = Path(self._format.locator.get_cache_path())

    @property
    def cache_path(self) -> str:
        return str(self._folder)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Machine code needs only numba's runtime, and the secret of its string hashes.
        rtsys.initialize(context)
        import_module("numba.cpython.hashing")
        path = self._path(signature, context.codegen())
        with suppress(Exception):  # whatever is wrong with an entry, compiling mends it
            saved_signature, code = pickle.loads(_read_checked(path))
            if saved_signature == signature:  # two types can have one name
                return self._format.rebuild(context, code)
        _announce("That makes the first use of each method slow; later runs skip it.")
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if self._format.check_cachable(compiled):
            contents = serialize.dumps((signature, self._format.reduce(compiled)))
            with suppress(OSError):  # a full disk only costs the next run its compilation
                _write_checked(self._path(signature, compiled.codegen), contents)

    def _path(self, signature: Any, codegen: Any) -> Path:
        versions = (sys.implementation.cache_tag, np.__version__, numba.__version__, llvmlite.__version__)
        cpu = codegen.magic_tuple()
        checks_bounds = getattr(numba.config, "BOUNDSCHECK", None)
        digest = fingerprint(self._function, self._options, signature, versions, cpu, checks_bounds)
        return self._folder / f"{self._function.__name__.strip('<>')}-{digest[:24]}.nbc"


def _checksum(path: Path, contents: bytes) -> bytes:
    """It covers the name too, so an entry is valid under no other."""
    return hashlib.sha256(path.name.encode() + contents).digest()


def _read_checked(path: Path) -> bytes:
    stored = path.read_bytes()
    checksum, contents = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    if checksum != _checksum(path, contents):
        raise OSError(f"{path} is damaged")
    return contents


def _write_checked(path: Path, contents: bytes) -> None:
    """The file appears by renaming, so that no other process reads half of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(f".{uuid.uuid4().hex[:16]}.tmp")
    try:
        draft.write_bytes(_checksum(path, contents) + contents)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
