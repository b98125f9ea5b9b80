"""Matrix Market. SciPy's reader is not used: it crashes on some last lines and misreads others."""

import re

import numpy as np

from coarsegrain._util.run_log import note
from coarsegrain.io.checks import declared_sizes, require_count, require_nodes, require_square, unexpected
from coarsegrain.io.reading import Reading, from_edges
from coarsegrain.io.source import Source
from coarsegrain.io.tables.fields import split
from coarsegrain.io.tables.numbers import numbers, positions

_NUMBERS_PER_VALUE = {"pattern": 0, "integer": 1, "unsigned-integer": 1, "real": 1, "double": 1, "complex": 2}
_BANNER = re.compile(
    rf"%+ ?matrixmarket matrix (coordinate|array(?! pattern)) ({'|'.join(_NUMBERS_PER_VALUE)})"
    r"(?:$| (general|symmetric|skew-symmetric|hermitian)\b)"
)


def read(source: Source) -> Reading:
    """The banner, then the line of sizes, then an entry on each line."""
    words, at = source.text.first_line("", "the %%MatrixMarket banner")
    if not (banner := _BANNER.match(" ".join(words).lower())):
        example = "a banner such as '%%MatrixMarket matrix array real general'"
        raise unexpected(at.line, example, " ".join(words))
    storage, field, symmetry = banner.groups("general")
    index_columns = 2 if storage == "coordinate" else 0

    words, at = at.next().first_line("%#", "the line of sizes")
    if index_columns:
        height, width, count = declared_sizes(
            words, at.line, "the numbers of rows, columns and entries", (3,)
        )
    else:
        height, width = declared_sizes(words, at.line, "the numbers of rows and columns", (2,))
        count = _array_count(height, width, symmetry)
    if symmetry != "general":
        require_square(height, width)
    require_nodes(max(height, width), f"line {at.line}: ")

    text, fields = at.next().without_comments("%#"), index_columns + _NUMBERS_PER_VALUE[field]
    if field == "pattern" and len(text.first_words()) == 3:
        note("The banner says `pattern`, but the entries have values, which were taken for the weights.")
        fields = 3
    body = split(text, fields)
    body.require_widths(fields, fields, f"an entry of a {storage} {field} matrix has {fields}")
    require_count(len(body), count, "entries", at.line)
    if index_columns:
        rows = positions(body.columns[0], body.place, height, 1)
        columns = positions(body.columns[1], body.place, width, 1)
    else:  # column by column, from the top, the diagonal, or just below it
        first_diagonal = {"general": -width, "skew-symmetric": 1}.get(symmetry, 0)
        columns, rows = np.triu_indices(width, first_diagonal, height)

    parts = [numbers(cells, body.place) for cells in body.columns[index_columns:]]
    values = parts[0] if parts else None
    if field == "complex":
        values = np.column_stack(parts).view(complex).ravel()
    said = {"listed": False, "symmetry": None if symmetry == "general" else symmetry, "place": body.place}
    return from_edges(rows, columns, values, np.arange(max(height, width)) + 1, shape=(height, width), **said)


def _array_count(height: int, width: int, symmetry: str) -> int:
    if symmetry == "general":
        return height * width
    return height * (height - 1) // 2 if symmetry == "skew-symmetric" else height * (height + 1) // 2
