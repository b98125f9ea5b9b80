"""The text files of an output folder."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from coarsegrain.config.yaml import yaml_text
from coarsegrain.output.archive import write_archive
from coarsegrain.output.record import Record
from coarsegrain.report.figures import figures
from coarsegrain.report.groups import Groups
from coarsegrain.report.page import page

ARCHIVE = "result.npz"
# A spreadsheet would run a name that starts so; an apostrophe makes it text.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


def write_groups(result: Record, path: Path) -> None:
    write_table(path, {"node": result.nodes, "group": result.labels})


def write_levels(result: Record, path: Path) -> None:
    if result.coarser:
        levels = (result, *result.coarser.values())
        write_table(
            path,
            {"node": result.nodes} | {f"size_{each.report['size_asked']}": each.labels for each in levels},
        )


def write_left_out(result: Record, path: Path) -> None:
    if len(result.left_out):
        write_table(path, {"node": result.left_out})


def write_edges(result: Record, path: Path) -> None:
    edges = result.edges.tocoo()
    write_table(path, {"source": edges.row, "target": edges.col, "weight": edges.data})


def write_matrix(result: Record, path: Path) -> None:
    from scipy.io import mmwrite

    with path.open("wb") as file:  # given a name, SciPy does not report a full disk
        mmwrite(file, result.matrix, symmetry="general")


def write_report(result: Record, path: Path) -> None:
    path.write_text(json.dumps(result.report, indent=1, allow_nan=False) + "\n")


def write_page(result: Record, path: Path) -> None:
    groups = groups_of(result)
    drawn = figures(result.report, groups, result.charts)
    path.write_text(page(result.report, groups, drawn, yaml_text(result.config)), "utf-8")


def groups_of(result: Record) -> Groups:
    return Groups(result.nodes, result.labels, result.masses, result.graph, result.directed)


def write_config(result: Record, path: Path) -> None:
    path.write_text(yaml_text(result.config), "utf-8")


WRITERS: Mapping[str, Callable[[Record, Path], None]] = {
    ARCHIVE: write_archive,
    "groups.csv": write_groups,
    "levels.csv": write_levels,
    "left_out.csv": write_left_out,
    "edges.csv": write_edges,
    "reduced.mtx": write_matrix,
    "report.json": write_report,
    "report.html": write_page,
    "config.yaml": write_config,
}


def write_table(path: Path, columns: Mapping[str, np.ndarray]) -> None:
    from coarsegrain._util.arrow import csv, pa

    def column(values: np.ndarray) -> pa.Array:
        # From buffers, because `pa.array` imports pandas, which takes longer than the writing.
        if values.dtype.kind in "iuf":
            buffers = [None, pa.py_buffer(np.ascontiguousarray(values))]
            return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)
        cells = [_cell(value).encode(errors="backslashreplace") for value in values.tolist()]
        offsets = np.cumsum(np.fromiter(map(len, [b"", *cells]), np.int64))
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(cells))]
        return pa.Array.from_buffers(pa.large_string(), len(cells), buffers)

    table = pa.Table.from_arrays([column(values) for values in columns.values()], names=list(columns))
    with path.open("wb") as file:
        file.write(",".join(columns).encode() + b"\n")
        csv.write_csv(table, file, csv.WriteOptions(include_header=False, batch_size=1 << 16))


def _cell(value: object) -> str:
    text = str(value)
    return (
        "'" + text
        if text.lstrip(" ").startswith(_FORMULA_STARTS) and not isinstance(value, int | float)
        else text
    )
