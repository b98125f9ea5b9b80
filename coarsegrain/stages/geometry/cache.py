"""Eigenpairs on disk, keyed by the content of the problem."""

import hashlib
import json
import os
import secrets
import zipfile
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.plain import plain
from coarsegrain._util.run_log import note, recording
from coarsegrain._util.version import __version__
from coarsegrain.core.eigensolver import Eigensolver
from coarsegrain.linalg.blocks import map_rows
from coarsegrain.linalg.eigen.modes import find_modes
from coarsegrain.linalg.pencil import Eigenpairs, Pencil, Selection

_ARRAYS = ("values", "vectors", "rates", "unresolved", "error", "spare_rates", "spare_vectors")


def cached_modes(
    folder: Path, pencil: Pencil, selection: Selection, solver: Eigensolver, seed: int
) -> Eigenpairs:
    """`find_modes`, through the cache. Entries appear by renaming, so no run sees half of one."""
    facts = (pencil.hermitian, pencil.leading, pencil.conserving, pencil.origin, pencil.sign)
    vectors = (pencil.weights, pencil.teleportation.leaving, pencil.teleportation.arriving)
    contents = [*map_rows(pencil.matrix, _digest_of_block), _digest(*vectors)]
    key = repr((__version__, contents, facts, selection, solver.model_dump(), seed))
    path = folder / f"{hashlib.sha256(key.encode()).hexdigest()}.npz"
    try:
        with np.load(path, allow_pickle=False) as entry:
            trivial, details, notes = json.loads(entry["facts"].item())
            arrays = {name: entry[name][()] for name in entry.files if name in _ARRAYS}
            modes = Eigenpairs(
                selection=selection, trivial=trivial, details=details | {"cached": True}, **arrays
            )
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile):  # absent or damaged
        with recording() as journal:
            modes = find_modes(pencil, selection, solver, seed)
        notes = journal.notes
        _store(path, modes, notes)
    for sentence in notes:
        note(sentence)
    return modes


def _store(path: Path, modes: Eigenpairs, notes: list[str]) -> None:
    draft = path.with_name(f".{secrets.token_hex(8)}.npz")
    facts = json.dumps([modes.trivial, plain(modes.details), notes])
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            arrays = {name: array for name in _ARRAYS if (array := getattr(modes, name)) is not None}
            np.savez(draft, facts=facts, **arrays)
            os.replace(draft, path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as fault:
        note(f"The eigenpairs were not cached in {path.parent}: {fault.strerror}.")


def _digest_of_block(block: sp.csr_array, start: int) -> str:
    return _digest(block.data, block.indices, block.indptr)


def _digest(*arrays: np.ndarray) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
