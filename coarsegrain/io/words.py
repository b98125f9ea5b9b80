"""Text whose words are parted by runs of blanks, split a block at a time with array operations."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coarsegrain.core.errors import InputError
from coarsegrain.core.threads import parallel_map
from coarsegrain.io.cells import TEXT, Cells, narrowed, stacked, text_between, to_arrow
from coarsegrain.io.reading import Place
from coarsegrain.io.source import Text

BLOCK = 1 << 19
BLOCK_PER_COLUMN = 1 << 13


@dataclass(frozen=True, eq=False)
class Words:
    columns: list[Cells]
    """The first words of each line that has any. A short line has empty cells."""
    counts: np.ndarray
    """The number of words in every line, empty ones too."""
    line: int

    def __len__(self) -> int:
        return len(self.columns[0])

    @property
    def widths(self) -> np.ndarray:
        """The number of words in each row."""
        return self.counts[self.counts > 0]

    @property
    def place(self) -> Place:
        """It outlives the columns, so it does not hold them."""
        counts, line = self.counts, self.line
        return lambda row: f"line {line + np.flatnonzero(counts)[row]}"

    def require_widths(self, least: int, most: int | None, expected: str) -> None:
        wrong = (self.counts > 0) & (self.counts < least)
        if most is not None:
            wrong |= self.counts > most
        if wrong.any():
            raise ragged(self.line + int(wrong.argmax()), int(self.counts[wrong.argmax()]), expected)


def ragged(line: int, found: int, expected: str) -> InputError:
    return InputError(
        f"line {line}: the row has {found} field{'s' * (found != 1)} where {expected}; "
        "complete or remove it, or copy the file again if it is cut short"
    )


def blocks_for(text: Text, width: int) -> list[memoryview]:
    """Small enough for the cache, yet with enough rows to be worth a call for each column."""
    return text.blocks(min(max(BLOCK, width * BLOCK_PER_COLUMN), 1 << 28))


def split_words(text: Text, width: int | None, quotes: bool = False) -> Words:
    """`width` columns; or, for None, one column of all the words in order."""
    quotes = quotes and text.holds(b'"')
    parts = parallel_map(
        lambda block: _split(np.frombuffer(block, np.uint8), width, quotes), blocks_for(text, width or 1)
    )
    columns = [stacked([part[0][index] for part in parts]) for index in range(width or 1)]
    if quotes:
        columns = [_unquoted(column) if column.type == TEXT else column for column in columns]
    return Words(columns, np.concatenate([np.empty(0, np.int32), *(part[1] for part in parts)]), text.line)


def _unquoted(cells: Cells) -> Cells:
    return pc.replace_substring_regex(pc.replace_substring_regex(cells, '^"(.*)"$', r"\1"), r'["\\]"', '"')


def _split(block: np.ndarray, width: int | None, quotes: bool) -> tuple[list[pa.Array], np.ndarray]:
    line_ends = np.flatnonzero(block == ord("\n"))
    solid = np.zeros(len(block) + 1, bool)
    np.greater(block, ord(" "), out=solid[1:])
    if quotes:
        solid[1:] |= _quoted(block, line_ends)
    # Words and gaps alternate between these offsets. The last piece is empty, and fills short lines.
    flips = np.flatnonzero(solid[1:] != solid[:-1])
    pieces = text_between(block, np.append(flips, [len(block)] * 2))
    starts, lines = flips[::2], len(line_ends)
    if (
        width
        and len(starts) == width * lines
        and (starts[width - 1 :: width] < line_ends).all()
        and (starts[width::width] > line_ends[:-1]).all()
    ):
        counts = np.full(lines, width, np.int32)
        wanted = [np.arange(2 * index, len(flips), 2 * width) for index in range(width)]
    else:
        after = np.searchsorted(starts, line_ends)
        counts = np.diff(after, prepend=0).astype(np.int32)
        first, filled = (after - counts)[counts > 0], counts[counts > 0]
        wanted = [np.where(index < filled, 2 * (first + index), len(flips)) for index in range(width or 0)]
    wanted = wanted or [np.arange(0, len(flips), 2)]
    return [narrowed(pieces.take(to_arrow(each))) for each in wanted], counts


def _quoted(block: np.ndarray, line_ends: np.ndarray) -> np.ndarray:
    """Which bytes lie between double quotes, in the lines whose quotes pair up."""
    marks = np.flatnonzero(block == ord('"'))
    marks = marks[block[marks - 1] != ord("\\")]
    lines = np.searchsorted(line_ends, marks)
    toggles = np.zeros(len(block), bool)
    toggles[marks[np.bincount(lines)[lines] % 2 == 0]] = True
    return np.logical_xor.accumulate(toggles)
