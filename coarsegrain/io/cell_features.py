"""Features that an AnnData object holds itself: an `obsm` entry such as `X_pca`, or the matrix `X`."""

from pathlib import Path
from typing import Any

from coarsegrain._util.errors import InputError
from coarsegrain.io.checks import about_file, choices
from coarsegrain.io.formats.arrays import opened_h5ad
from coarsegrain.io.source import ReadOptions, Source


def named_features(name: str, data: Any, facts: Any, options: ReadOptions) -> Any:
    """The (n, d) entry `name` of the input, which is `data` in memory or the file that `facts` describe."""
    if hasattr(data, "obsm"):
        _require_entry(name, list(data.obsm), data.X is not None)
        if name in data.obsm:
            return data.obsm[name]
        return data.to_memory().X if data.isbacked else data.X

    if facts.get("format") != "h5ad":
        raise InputError(f"load.features: there is no file {name!r}, and only AnnData has features by name")
    path = Path(facts["path"])
    with about_file(path), opened_h5ad(Source(path, options)) as (store, read):
        embeddings = list(store.get("obsm", ()))
        _require_entry(name, embeddings, "X" in store)
        return read(store["obsm"][name] if name in embeddings else store["X"])


def _require_entry(name: str, embeddings: list[str], has_matrix: bool) -> None:
    names = [*embeddings, "X"] if has_matrix else embeddings
    if name not in names:
        advice = f"choose from {choices(names)}" if names else "compute one, as scanpy.pp.pca does"
        raise InputError(f"load.features: {name!r} is neither a file nor an entry of the AnnData; {advice}")
