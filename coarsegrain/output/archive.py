"""`result.npz`: a whole result as plain arrays and JSON, without pickles."""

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

Kind = TypeVar("Kind", bound=Record)

FORMAT_VERSION = 2
_SPARSE = ("matrix", "graph", "edges", "L", "R", "soft", "centres")
_PARTS = ("data", "indices", "indptr")


def write_archive(result: Record, path: Path) -> None:
    arrays: dict[str, Any] = {"format_version": FORMAT_VERSION}
    arrays |= _packed_names("nodes", result.nodes) | _packed_names("left_out", result.left_out)
    levels = [result, *result.coarser.values()]
    for index, level in enumerate(levels):
        arrays[f"{index}/labels"] = level.labels.astype(np.min_scalar_type(level.size))
        arrays[f"{index}/masses"] = level.masses
        for name in _SPARSE:
            if (matrix := getattr(level, name)) is not None:
                arrays |= {f"{index}/{name}/{part}": getattr(matrix, part) for part in (*_PARTS, "shape")}
    facts = {
        "directed": result.directed,
        "config": result.config,
        "reports": [each.report for each in levels],
        "charts": [[as_data(chart) for chart in each.charts] for each in levels],
    }
    np.savez(path, facts=_as_json(facts), allow_pickle=False, **arrays)


def read_archive(path: Path, kind: type[Kind]) -> Kind:
    try:
        with np.load(path, allow_pickle=False) as arrays:
            if (version := int(arrays["format_version"])) > FORMAT_VERSION:
                raise InputError(f"{path} has format {version}, from a newer coarsegrain; upgrade to open it")
            unpacked = sum(entry.file_size for entry in arrays.zip.infolist())
            require_memory(unpacked, f"opening {path}", "use a machine with more memory")
            facts = json.loads(arrays["facts"].tobytes())
            shared: dict[str, Any] = {name: _unpacked_names(name, arrays) for name in ("nodes", "left_out")}
            shared |= {"directed": facts["directed"], "config": facts["config"]}
            levels = []
            for index, report in enumerate(facts["reports"]):
                if version == 1:
                    own = from_format_1(report)
                else:
                    own = {"report": report, "charts": tuple(map(from_data, facts["charts"][index]))}
                levels.append(kind(**shared, **own, **_level(arrays, index)))
        return replace(levels[0], coarser={level.report["size_asked"]: level for level in levels[1:]})
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile) as fault:
        raise InputError(f"{path} is not a whole coarsegrain result ({fault})") from None


def is_archive(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return {"format_version.npy", "facts.npy", "0/labels.npy"} <= set(archive.namelist())


def _level(arrays: Any, index: int) -> dict[str, Any]:
    fields = {"labels": arrays[f"{index}/labels"].astype(np.int64), "masses": arrays[f"{index}/masses"]}
    for name in _SPARSE:
        if f"{index}/{name}/shape" in arrays:
            parts = tuple(arrays[f"{index}/{name}/{part}"] for part in _PARTS)
            fields[name] = sp.csr_array(parts, shape=tuple(arrays[f"{index}/{name}/shape"]))
            fields[name].check_format()
    return fields


def _as_json(value: Any) -> np.ndarray:
    text = json.dumps(value, default=lambda each: plain(each) if isinstance(each, np.generic) else str(each))
    return np.frombuffer(text.encode(), np.uint8)


def _packed_names(key: str, names: np.ndarray) -> dict[str, np.ndarray]:
    """NumPy's fixed-width text would pad to the longest name and drop trailing NULs, hence JSON."""
    return {f"{key}_json": _as_json(names.tolist())} if names.dtype.kind in "OT" else {key: names}


def _unpacked_names(key: str, arrays: Any) -> np.ndarray:
    if key in arrays:
        return arrays[key]
    names = json.loads(arrays[f"{key}_json"].tobytes())
    return np.fromiter(map(_hashable, names), object, len(names))


def _hashable(name: Any) -> Any:
    return tuple(map(_hashable, name)) if isinstance(name, list) else name
