"""`coarsegrain new-plugin`: a small working package to start from."""

import re
from pathlib import Path
from string import Template

from coarsegrain._util.errors import InputError
from coarsegrain.core.registry import is_built_in, registry

TEMPLATES = Path(__file__).parent / "templates"
# kind -> stage, and the config that uses the template's option.
KINDS = {
    "purpose": ("purpose", "purpose: $name"),
    "loader": ("load", "load: {path: graph.adj, format: $name}"),
    "structure": ("structure", "structure: {method: $name, exponent: 0.5}"),
    "geometry": ("geometry", "geometry: {method: $name, landmarks: 8}"),
    "distance": ("distance", "geometry: {method: rows, distance: {method: $name, power: 2.0}}"),
    "eigensolver": ("solver", "geometry: {method: eigen, solver: {method: $name, most_nodes: 2000}}"),
    "partitioner": ("partition", "partition: {method: $name, axis: 0}"),
    "projector": ("projector", "projector: {method: $name, exponent: 1.0}"),
    "reducer": ("reduce", "reduce: {method: $name, least_share: 0.05}"),
    "evaluator": ("evaluate", "evaluate: {method: $name, closest: 0.1}"),
    "backend": ("backend", "backend: {method: $name, threads: 1}"),
}


def new_plugin(name: str, kind: str, parent: Path) -> Path:
    """Write the package into a new folder under `parent`, and return that folder. `kind` may name a stage."""
    kind = next((each for each, (stage, _) in KINDS.items() if stage == kind), kind)
    if kind not in KINDS:
        raise InputError(f"--kind is one of {', '.join(KINDS)}, not '{kind}'")
    name = name.lower().replace("_", "-").removeprefix("coarsegrain-")
    if not re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", name):
        raise InputError("a plugin's name starts with a letter and holds letters, digits and hyphens")
    stage, usage = KINDS[kind]
    if any(map(is_built_in, registry().components[stage].get(name, ()))):
        raise InputError(f"'{name}' is a built-in {kind}; choose another name")
    folder, module = parent / f"coarsegrain-{name}", f"coarsegrain_{name.replace('-', '_')}"
    if folder.exists():
        raise InputError(f"{folder} exists; choose another name or move it")
    words = {
        "name": name,
        "module": module,
        "kind": kind,
        "Class": f"{name} {kind}".title().replace("-", "").replace(" ", ""),
    }
    words["usage"] = Template(usage).substitute(words)
    files = {
        "pyproject.toml": "pyproject",
        "README.md": "readme",
        f"{module}.py": kind,
        f"test_{module}.py": "test_loader" if kind == "loader" else "test",
    }
    folder.mkdir(parents=True)
    for file, template in files.items():
        text = Template((TEMPLATES / f"{template}.txt").read_text("utf-8")).substitute(words)
        (folder / file).write_text(text, "utf-8")
    return folder
