"""The files of an output folder. Each writer takes the result and a path, and may have nothing to write."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path

from coarsegrain.config.yaml import yaml_text
from coarsegrain.core.paths import portable
from coarsegrain.output.archive import write_archive
from coarsegrain.output.exports import write_graphml
from coarsegrain.output.record import Record
from coarsegrain.output.tables import write_table
from coarsegrain.report.figures import figures
from coarsegrain.report.page import page

ARCHIVE = "result.npz"


def write_groups(result: Record, path: Path) -> None:
    write_table(path, {"node": result.nodes, "group": result.labels})


def write_group_table(result: Record, path: Path) -> None:
    write_table(path, result.groups.table())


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


def write_predictions(result: Record, path: Path) -> None:
    if result.predictions is not None:
        write_table(path, {"node": result.nodes, "predicted": result.predictions})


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
    drawn = figures(result.report, result.groups, result.charts)
    path.write_text(page(result.report, result.groups, drawn, yaml_text(result.config)), "utf-8")


def write_config(result: Record, path: Path) -> None:
    path.write_text(yaml_text(portable(result.config, path.parent)), "utf-8")


WRITERS: Mapping[str, Callable[[Record, Path], None]] = {
    ARCHIVE: write_archive,
    "groups.csv": write_groups,
    "levels.csv": write_levels,
    "left_out.csv": write_left_out,
    "predictions.csv": write_predictions,
    "group_table.csv": write_group_table,
    "edges.csv": write_edges,
    "reduced.mtx": write_matrix,
    "reduced.graphml": write_graphml,
    "report.json": write_report,
    "report.html": write_page,
    "config.yaml": write_config,
}
