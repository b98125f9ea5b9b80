"""Paths in a config are relative to the config file."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel

from coarsegrain._util.errors import InputError

_base: ContextVar[Path] = ContextVar("base", default=Path())


@contextmanager
def relative_to(folder: Path) -> Iterator[None]:
    """Inside the block, `located` and fields of the type `FilePath` start from this folder."""
    token = _base.set(folder)
    try:
        yield
    finally:
        _base.reset(token)


def located(path: Path | str) -> Path:
    """The absolute form of a path given in the config that is being read."""
    return Path(os.path.abspath(_base.get() / os.path.expanduser(path)))


FilePath = Annotated[Path, AfterValidator(located)]


def inputs_of(config: Any) -> Iterator[Path]:
    """The absolute paths in a config or in its saved form, but for `output`."""
    if isinstance(config, BaseModel | Mapping):
        for key, value in dict(config).items():
            if key != "output" and isinstance(value, str | Path | list | BaseModel | Mapping):
                yield from inputs_of(value)
    elif isinstance(config, list):
        # A value for each node may be long, and then the first shows that they are not files.
        if config and (isinstance(config[0], BaseModel | Mapping) or _is_path(config[0])):
            yield from (path for item in config for path in inputs_of(item))
    elif _is_path(config):
        yield Path(config)


def require_outside(written: Path, inputs: Iterable[Path]) -> None:
    """Refuse to write a file or a folder that is, or holds, one of the `inputs`."""
    for path in inputs:
        if any(each.is_relative_to(written.resolve()) for each in (path.resolve(), path.parent.resolve())):
            raise InputError(f"the input {path} would be replaced with {written}; name another output")


def portable(config: Any, folder: Path, depth: int = 0, is_path: bool = False) -> Any:
    """A saved config to be read from `folder`, with relative paths to the files that would move with it.

    Paths are the values of `path`, and a stage's options that name a file. Deeper text may be a node's name.
    `depth` counts the keys above `config`, and `is_path` says that the last of them was `path`.
    """
    if isinstance(config, Mapping):
        return {
            key: portable(value, folder, depth + 1, key == "path" and depth < 3)
            for key, value in config.items()
        }
    if isinstance(config, list) and (is_path or depth == 1):  # several files, or several evaluators
        return [portable(item, folder, depth, is_path) for item in config]
    if not _is_path(config):
        return config
    if not is_path and not (depth == 2 and os.path.isfile(config)):
        return config
    path = Path(config).parent.resolve() / Path(config).name
    return Path(os.path.relpath(path, folder)).as_posix() if _in_one_project(path, folder) else config


def _in_one_project(path: Path, folder: Path) -> bool:
    """What shares only the home folder, or one such as /tmp, is not part of one project."""
    shared = next((each for each in folder.parents if path.is_relative_to(each)), None)
    if shared is None or shared == Path.home():
        return False
    return len(shared.parts) > 2 or shared == Path.cwd()


def _is_path(value: Any) -> bool:
    return isinstance(value, str | Path) and os.path.isabs(value) and "\0" not in str(value)
