"""`result.npz`: a whole result as plain arrays and JSON, without pickles.

| Key | What it holds |
|---|---|
| `format_version` | `FORMAT_VERSION` |
| `facts` | JSON: the config, the names of the columns below, and each level's report and figures |
| `nodes`, `left_out`, ... | The arrays that all levels share |
| `attributes/3`, `targets/0` | Columns by position, since their names may be any text |
| `0/labels`, `0/masses`, ... | The arrays of level 0, which is the largest |
| `0/matrix/data`, ... | The parts of its sparse matrices |

An array of objects or text is stored as JSON, under its key with `_json` added.
"""

import json
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import InputError
from coarsegrain._util.memory import require_memory
from coarsegrain._util.plain import plain
from coarsegrain.core.charts import as_data, from_data
from coarsegrain.output.migration import from_format_1
from coarsegrain.output.record import Record
from coarsegrain.report.attributes import category

Kind = TypeVar("Kind", bound=Record)

FORMAT_VERSION = 3
"""Raise it with any change to the keys, and keep the older versions readable."""
_SHARED = ("nodes", "left_out", "strengths", "predictions")
_COLUMNS = ("attributes", "targets")
_DENSE = ("masses", "calibrated", "given_names")
_SPARSE = ("matrix", "graph", "edges", "L", "R", "soft", "centres")
_PARTS = ("data", "indices", "indptr")


def write_archive(result: Record, path: Path) -> None:
    """Save a result with all of its levels."""
    arrays: dict[str, Any] = {"format_version": FORMAT_VERSION}
    for name in _SHARED:
        arrays |= _packed(name, getattr(result, name))
    for field in _COLUMNS:
        for place, values in enumerate(getattr(result, field).values()):
            if values.dtype == object:
                values = np.fromiter(map(category, values), object, len(values))
            arrays |= _packed(f"{field}/{place}", values)
    levels = [result, *result.coarser.values()]
    for index, level in enumerate(levels):
        arrays[f"{index}/labels"] = level.labels.astype(np.min_scalar_type(level.size))
        for name in _DENSE:
            arrays |= _packed(f"{index}/{name}", getattr(level, name))
        for name in _SPARSE:
            if (matrix := getattr(level, name)) is not None:
                arrays |= {f"{index}/{name}/{part}": getattr(matrix, part) for part in (*_PARTS, "shape")}
    facts = {
        "directed": result.directed,
        "config": result.config,
        "columns": {field: list(getattr(result, field)) for field in _COLUMNS},
        "reports": [each.report for each in levels],
        "charts": [[as_data(chart) for chart in each.charts] for each in levels],
    }
    np.savez(path, facts=_as_json(facts), allow_pickle=False, **arrays)


def read_archive(path: Path, kind: type[Kind]) -> Kind:
    """The result in a file, as an instance of `kind`.

    Raises:
        InputError: If the file is damaged, is of a newer format, or would not fit in memory.
    """
    try:
        with np.load(path, allow_pickle=False) as arrays:
            version = int(arrays["format_version"])
            if version > FORMAT_VERSION:
                raise InputError(f"{path} has format {version}, from a newer coarsegrain; upgrade to open it")
            unpacked = sum(entry.file_size for entry in arrays.zip.infolist())
            require_memory(unpacked, f"opening {path}", "use a machine with more memory")
            largest, *coarser = _levels(arrays, version, kind)
        return replace(largest, coarser={level.report["size_asked"]: level for level in coarser})
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile) as fault:
        raise InputError(f"{path} is not a whole coarsegrain result ({fault})") from None


def is_archive(path: Path) -> bool:
    """Whether a file is a result, and not some other `.npz`."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return {"format_version.npy", "facts.npy", "0/labels.npy"} <= set(archive.namelist())


def _levels(arrays: Any, version: int, kind: type[Kind]) -> list[Kind]:
    facts = json.loads(arrays["facts"].tobytes())
    shared: dict[str, Any] = {name: _unpacked(name, arrays) for name in _SHARED}
    shared |= {"directed": facts["directed"], "config": facts["config"]}
    for field, names in facts.get("columns", {}).items():
        shared[field] = {name: _unpacked(f"{field}/{place}", arrays) for place, name in enumerate(names)}
    levels = []
    for index, report in enumerate(facts["reports"]):
        if version == 1:
            own = from_format_1(report)
        else:
            own = {"report": report, "charts": tuple(map(from_data, facts["charts"][index]))}
        levels.append(kind(**shared, **own, **_level(arrays, index)))
    return levels


def _level(arrays: Any, index: int) -> dict[str, Any]:
    fields = {name: _unpacked(f"{index}/{name}", arrays) for name in _DENSE}
    fields["labels"] = arrays[f"{index}/labels"].astype(np.int64)
    for name in _SPARSE:
        if f"{index}/{name}/shape" in arrays:
            parts = tuple(arrays[f"{index}/{name}/{part}"] for part in _PARTS)
            fields[name] = sp.csr_array(parts, shape=tuple(arrays[f"{index}/{name}/shape"]))
            fields[name].check_format()
    return fields


def _as_json(value: Any) -> np.ndarray:
    text = json.dumps(value, default=lambda each: plain(each) if isinstance(each, np.generic) else str(each))
    return np.frombuffer(text.encode(), np.uint8)


def _packed(key: str, values: np.ndarray | None) -> dict[str, np.ndarray]:
    """Objects go as JSON: NumPy's fixed-width text would pad to the longest and drop trailing NULs."""
    if values is None:
        return {}
    return {f"{key}_json": _as_json(values.tolist())} if values.dtype.kind in "OT" else {key: values}


def _unpacked(key: str, arrays: Any) -> Any:
    if f"{key}_json" not in arrays:
        is_required = key.endswith(("nodes", "masses"))  # without it the file is not whole
        return arrays[key] if key in arrays or is_required else None
    names = json.loads(arrays[f"{key}_json"].tobytes())
    return np.fromiter(map(_hashable, names), object, len(names))


def _hashable(name: Any) -> Any:
    """JSON has turned a node's name that was a tuple into a list."""
    return tuple(map(_hashable, name)) if isinstance(name, list) else name
