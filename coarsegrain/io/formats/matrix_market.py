"""Matrix Market. SciPy's reader is not used: it crashes on some last lines and misreads others."""

import re
from typing import Any

import numpy as np

from coarsegrain.io.cells import numbers, positions
from coarsegrain.io.checks import declared_sizes, require_count, require_nodes, require_square, unexpected
from coarsegrain.io.fields import split
from coarsegrain.io.reading import Reading, from_edges
from coarsegrain.io.source import Source

_VALUES = {"pattern": 0, "integer": 1, "unsigned-integer": 1, "real": 1, "double": 1, "complex": 2}
_BANNER = re.compile(
    rf"%+ ?matrixmarket matrix (coordinate|array(?! pattern)) ({'|'.join(_VALUES)})"
    r"(?:$| (general|symmetric|skew-symmetric|hermitian)\b)"
)


def read(source: Source) -> Reading:
    banner, at = source.text.first_line("", "the %%MatrixMarket banner")
    if not (match := _BANNER.match(" ".join(banner).lower())):
        raise unexpected(
            at.line, "a banner such as '%%MatrixMarket matrix array real general'", " ".join(banner)
        )
    storage, field, symmetry = match.groups("general")
    is_sparse = storage == "coordinate"
    words, at = at.next().first_line("%#", "the line of sizes")
    expected = "rows, columns and entries" if is_sparse else "rows and columns"
    size, columns, *entries = declared_sizes(words, at.line, f"the numbers of {expected}", (2 + is_sparse,))
    if symmetry != "general":
        require_square(size, columns)
    require_nodes(max(size, columns), f"line {at.line}: ")
    width = 2 * is_sparse + _VALUES[field]
    body = split(at.next().without_comments("%#"), width)
    body.require_widths(width, width, f"an entry of a {storage} {field} matrix has {width}")
    if is_sparse:
        require_count(len(body), entries[0], "entries", at.line)
        rows, targets = (positions(body.columns[k], body.place, (size, columns)[k], 1) for k in (0, 1))
    else:
        offset = {"general": -columns, "skew-symmetric": 1}.get(symmetry, 0)
        count = size * columns if symmetry == "general" else size * (size + 1 - 2 * offset) // 2
        require_count(len(body), count, "entries", at.line)
        targets, rows = np.triu_indices(columns, offset, size)
    parts = [numbers(cells, body.place) for cells in body.columns[2 * is_sparse :]]
    values: Any = np.column_stack(parts).view(complex).ravel() if len(parts) == 2 else next(iter(parts), None)
    said = {"listed": False, "symmetry": None if symmetry == "general" else symmetry, "place": body.place}
    return from_edges(rows, targets, values, np.arange(1, size + 1), shape=(size, columns), **said)
