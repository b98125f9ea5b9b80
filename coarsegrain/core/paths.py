"""Paths in a config are relative to the config file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

_base: ContextVar[Path] = ContextVar("base", default=Path())


@contextmanager
def relative_to(folder: Path) -> Iterator[None]:
    token = _base.set(folder)
    try:
        yield
    finally:
        _base.reset(token)


def located(path: Path | str) -> Path:
    """The absolute form of a path given in the config that is being read."""
    return Path(os.path.abspath(_base.get() / os.path.expanduser(path)))


FilePath = Annotated[Path, AfterValidator(located)]
