"""An output folder appears whole or not at all, and replaces nothing but an earlier result.

The files are written into a hidden draft beside the folder, and the draft is then renamed. So a run that
fails or is killed leaves the earlier result as it was.
"""

import ctypes
import os
import secrets
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

import psutil

from coarsegrain._util.errors import CoarsegrainError, InputError
from coarsegrain._util.threads import parallel_map, using_threads
from coarsegrain.core.paths import inputs_of, require_outside
from coarsegrain.output.archive import is_archive
from coarsegrain.output.files import ARCHIVE, WRITERS
from coarsegrain.output.record import Record

_FILE_MANAGER_LITTER = {".DS_Store", "Thumbs.db"}
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2
"""Linux's constants for `renameat2`, which swaps two folders in one step."""


def archive_in(path: Path) -> Path:
    """The `result.npz` that a folder, or the file's own path, stands for."""
    if not path.exists() and _set_aside(path.resolve()).is_dir():
        path = _set_aside(path.resolve())
    return path / ARCHIVE if path.is_dir() else path


def check_destination(folder: Path, inputs: Iterable[Path] = ()) -> None:
    """Raise an `InputError` unless a result can be saved there without harm to `inputs` or other files."""
    require_outside(folder, inputs)
    folder = folder.resolve()
    if folder == Path.cwd() or os.path.ismount(folder):
        raise InputError(f"{folder} cannot be swapped for a finished result; name a folder inside it")
    nearest = next(each for each in (folder, *folder.parents) if each.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file; name a folder for the output")
    parent = folder.parent if nearest == folder else nearest
    if not os.access(parent, os.W_OK):
        raise InputError(f"{parent} is not writable; name another folder for the output")
    if nearest == folder:
        entries = sorted(each for each in folder.iterdir() if each.name not in _FILE_MANAGER_LITTER)
        foreign = [each for each in entries if each.name not in WRITERS or not each.is_file()]
        if foreign or (entries and not is_archive(folder / ARCHIVE)):
            name = (foreign or entries)[0].name
            raise InputError(
                f"{folder} holds {name}, which is not part of a result; move it or name another folder"
            )


def save(result: Record, folder: Path) -> None:
    """Write all the files of a result into a folder that is new, is empty, or holds an earlier result."""
    check_destination(folder, inputs_of(result.config))
    folder = folder.resolve()
    draft = folder.with_name(f".{folder.name}.draft-{os.getpid()}-{secrets.token_hex(4)}")
    try:
        draft.mkdir(parents=True)
        _remove_drafts_of_dead_runs(folder)
        with using_threads():
            parallel_map(lambda name: WRITERS[name](result, draft / name), WRITERS)
        if folder.exists():
            check_destination(folder)
            _replace(folder, draft)
        else:
            draft.rename(folder)
    except OSError as fault:
        raise CoarsegrainError(
            f"could not write {folder}: {fault.strerror or fault}; it is as it was"
        ) from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _replace(folder: Path, draft: Path) -> None:
    """Put the draft in the folder's place, leaving the earlier result in the draft's."""
    for path in draft.iterdir():  # a power cut must not take the old result before the new one is on disk
        with path.open("rb+") as file:
            os.fsync(file.fileno())
    shutil.copymode(folder, draft)
    exchange = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    if exchange and exchange(_AT_FDCWD, bytes(draft), _AT_FDCWD, bytes(folder), _RENAME_EXCHANGE) == 0:
        return
    # Without an atomic exchange there is an instant with no folder; `open_result` then finds the old one.
    aside = _set_aside(folder)
    shutil.rmtree(aside, ignore_errors=True)
    folder.rename(aside)
    try:
        draft.rename(folder)
    except OSError:
        aside.rename(folder)
        raise
    aside.rename(draft)


def _set_aside(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.previous")


def _remove_drafts_of_dead_runs(folder: Path) -> None:
    prefix = f".{folder.name}.draft-"
    for path in folder.parent.iterdir():
        owner = path.name.removeprefix(prefix).partition("-")[0]
        if path.name.startswith(prefix) and owner.isdigit() and not psutil.pid_exists(int(owner)):
            shutil.rmtree(path, ignore_errors=True)
