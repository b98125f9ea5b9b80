"""Matrix Market. SciPy's reader is not used: it crashes on some last lines and misreads others."""

from typing import Any

import numpy as np

from coarsegrain.core.errors import InputError
from coarsegrain.io.cells import numbers, positions
from coarsegrain.io.reading import Reading, from_edges, require_count, require_nodes, require_square, shown
from coarsegrain.io.source import Source, declared_sizes
from coarsegrain.io.words import split_words

_VALUES = {"pattern": 0, "integer": 1, "unsigned-integer": 1, "real": 1, "double": 1, "complex": 2}
_SYMMETRIES = ("general", "symmetric", "skew-symmetric", "hermitian")


def read(source: Source) -> Reading:
    banner, at = source.text.first_line("", "the %%MatrixMarket banner")
    storage, field, symmetry = _banner(banner, at.line)
    is_sparse = storage == "coordinate"
    words, at = at.next().first_line("%#", "the line of sizes")
    expected = "rows, columns and entries" if is_sparse else "rows and columns"
    size, columns, *entries = declared_sizes(words, at.line, f"the numbers of {expected}", (2 + is_sparse,))
    require_square(size, columns)
    require_nodes(size, f"line {at.line}: ")
    width = 2 * is_sparse + _VALUES[field]
    body = split_words(at.next().without_comments("%#"), width)
    body.require_widths(width, width, f"an entry of a {storage} {field} matrix has {width}")
    if is_sparse:
        require_count(len(body), entries[0], "entries", at.line)
        rows, targets = (positions(cells, body.place, size, 1) for cells in body.columns[:2])
    else:
        offset = {"general": None, "skew-symmetric": 1}.get(symmetry, 0)
        require_count(
            len(body),
            size * size if offset is None else size * (size + 1 - 2 * offset) // 2,
            "entries",
            at.line,
        )
        targets, rows = (
            np.divmod(np.arange(size * size), size) if offset is None else np.triu_indices(size, offset)
        )
    parts = [
        numbers(cells, body.place, decimal=source.options.decimal or ".")
        for cells in body.columns[2 * is_sparse :]
    ]
    values: Any = np.column_stack(parts).view(complex).ravel() if len(parts) == 2 else next(iter(parts), None)
    return from_edges(
        rows, targets, values, np.arange(1, size + 1),
        listed=False, symmetry=None if symmetry == "general" else symmetry, place=body.place,
    )  # fmt: skip


def _banner(words: list[str], line: int) -> tuple[str, str, str]:
    mark, thing, storage, field, symmetry = (" ".join(words).lower().lstrip("% ").split() + [""] * 5)[:5]
    is_known = (
        storage in ("coordinate", "array") and field in _VALUES and (symmetry or "general") in _SYMMETRIES
    )
    if (
        (mark, thing) != ("matrixmarket", "matrix")
        or not is_known
        or (storage, field) == ("array", "pattern")
    ):
        raise InputError(
            f"line {line}: expected a banner such as '%%MatrixMarket matrix coordinate real general' and "
            "found "
            f"{shown(' '.join(words))}; correct it, or set load.format if the file has another format"
        )
    return storage, field, symmetry or "general"
