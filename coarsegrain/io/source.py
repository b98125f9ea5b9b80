"""What a loader is given: the options for reading, and the file as bytes and as text."""

from __future__ import annotations

import codecs
import io
import os
import re
import zipfile
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise
from pathlib import Path
from typing import IO, Annotated, Any, Literal

from pydantic import AfterValidator, Field, field_validator, model_validator

from coarsegrain._util.errors import InputError
from coarsegrain._util.memory import available_memory
from coarsegrain._util.run_log import note
from coarsegrain.core.component import Options
from coarsegrain.io.checks import choices, library_reading

Column = int | str
Role = Literal["source", "target", "weight"]
Columns = Annotated[list[Column], Field(min_length=1, max_length=3)] | dict[Role, Column | None]


def _separator(word: str) -> str:
    word = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}.get(word, word)
    if len(word) != 1 or not word.isascii() or word in '"\r\n\0':
        raise ValueError("give one character, or tab, space, comma or semicolon")
    return word


def _encoding(name: str) -> str:
    try:
        return codecs.lookup(name).name.removesuffix("-sig")
    except LookupError:
        raise ValueError(f"unknown encoding '{name}'; give one of Python's, such as cp1251") from None


class TableOptions(Options):
    """How a table is written. Whatever is left out is worked out from the file."""

    header: bool | None = None
    """Whether the first row names the columns."""
    separator: Annotated[str, AfterValidator(_separator)] | None = None
    """One character, or `tab`. `space` stands for any run of blanks."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark."""
    comments: Annotated[str, Field(pattern=r"^[!-~]*$")] | None = None
    """The characters that begin a comment line; `#%` unless names begin with them."""
    encoding: Annotated[str, AfterValidator(_encoding)] | None = None
    """Needed for other encodings than UTF-8, UTF-16 and Windows-1252."""
    key: str | None = None
    """The array, `obsp` entry, sheet, network, relation or time to read, or the attribute of the weights."""

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str | os.PathLike | list | tuple) else value


class ReadOptions(TableOptions):
    """What the table or the matrix means."""

    kind: Literal["graph", "transitions", "counts", "rates", "trajectory", "matrix"] | None = None
    """What the numbers are."""
    directed: bool | None = None
    """`true` takes each row as one arc. `false` joins the two directions of a pair."""
    bipartite: bool | None = None
    """Whether the two columns, or a matrix's rows and columns, name different kinds of node."""
    layout: Literal["edges", "matrix"] | None = None
    """Whether a table or an array lists edges or is the matrix."""
    columns: Columns | None = None
    """Source, target and optionally weight, by name or by number from 1. One column is a trajectory."""
    weights: Literal["strengths", "lengths"] | None = None
    """Whether a larger number is a stronger tie, or a longer one. Lengths are inverted before they add up."""
    lag: Annotated[int, Field(ge=1)] | None = None
    """Frames of a trajectory for each step of the chain; 1 unless given."""

    @field_validator("columns", mode="before")
    @classmethod
    def _from_one_word(cls, value: Any) -> Any:
        return str(value).split(",") if isinstance(value, str | int) else value

    @property
    def chosen_columns(self) -> list[Column]:
        """All the columns that will be read, if `columns` leaves none of them open. Else empty."""
        if isinstance(self.columns, dict):
            return (
                [each for each in self.columns.values() if each is not None] if len(self.columns) == 3 else []
            )
        return self.columns or []

    @property
    def wants_trajectory(self) -> bool:
        return self.kind == "trajectory" or (isinstance(self.columns, list) and len(self.columns) == 1)


MEMORY_PER_BYTE = 8
"""Reading takes about this many times the size of the text."""
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
SAMPLE_LINES, SAMPLE_BYTES = 200, 1 << 18
"""The lines that show how a table is written. Titles would outweigh far fewer, and far more cost time."""
MOST_SCANNED_LINES = 100_000
"""The search for a sample ends here, so that a huge file of comments is not read line by line."""
_SOLID = re.compile(rb"[^\x00-\x1e ]")


@dataclass(frozen=True)
class Text:
    """UTF-8 from the byte `start`, which begins line number `line`. Every line ends in a newline."""

    data: bytes
    start: int = 0
    line: int = 1

    def lines(self) -> Iterator[tuple[str, Text]]:
        """Each line that is not blank, with the text that begins at it."""
        here = self
        while solid := _SOLID.search(self.data, here.start):
            start = max(self.data.rfind(b"\n", here.start, solid.start()) + 1, here.start)
            at = Text(self.data, start, here.line + self.data.count(b"\n", here.start, start))
            here = at.next()
            if (line := self.data[start : here.start - 1].decode()).strip():
                yield line, at

    def sample(self, marks: str = "") -> list[tuple[str, Text]]:
        """The first `lines` that do not begin with one of `marks`."""
        sampled: list[tuple[str, Text]] = []
        for line, at in islice(self.lines(), MOST_SCANNED_LINES):
            is_long_enough = len(sampled) >= 8 and at.start - sampled[0][1].start > SAMPLE_BYTES
            if len(sampled) == SAMPLE_LINES or is_long_enough:
                break
            if line.lstrip()[0] not in marks:
                sampled.append((line, at))
        return sampled

    def next(self) -> Text:
        """The text from its second line on."""
        return Text(self.data, self.data.index(b"\n", self.start) + 1, self.line + 1)

    def first_line(self, marks: str, expected: str) -> tuple[list[str], Text]:
        """The words of the first line that is not a comment, and the text that begins at it."""
        for line, at in self.lines():
            if line.lstrip()[0] not in marks:
                return line.split(), at
        raise InputError(f"the file ends before {expected}; it is empty or cut short, so copy it again")

    def first_words(self) -> list[str]:
        """Those of the first line that is not blank, if there is one."""
        return next((line.split() for line, _ in self.lines()), [])

    def blocks(self, size: int) -> list[memoryview]:
        """Runs of whole lines, of about `size` bytes."""
        cuts, end = [self.start], len(self.data)
        while cuts[-1] < end:
            cuts.append(self.data.index(b"\n", min(cuts[-1] + size, end - 1)) + 1)
        return [memoryview(self.data)[start:stop] for start, stop in pairwise(cuts)]

    def holds(self, *pieces: str) -> bool:
        return any(self.data.find(piece.encode(), self.start) >= 0 for piece in pieces)

    def replaced(self, pattern: str, by: bytes = b"") -> Text:
        """`pattern` sees a newline before the first line too, and must leave the newlines in place."""
        return Text(re.sub(pattern.encode(), by, b"\n" + self.data[self.start :]), 1, self.line)

    def blanked(self, pattern: str) -> tuple[Text, int]:
        """With the lines that match made empty, and their number."""
        data, count = re.subn(f"(?m)\n{pattern}".encode(), b"\n", b"\n" + self.data[self.start :])
        return Text(data, 1, self.line), count

    def without_comments(self, marks: str) -> Text:
        """The lines that begin with one of `marks` become empty."""
        return self.blanked(rf"[ \t]*[{re.escape(marks)}].*")[0] if self.holds(*marks) else self


class Source:
    """The file that a loader reads. Compression is already undone."""

    def __init__(self, path: Path, options: ReadOptions, rows: int | None = None) -> None:
        from xopen import xopen

        self.path, self.options = path, options
        self.rows = rows
        """If the file is read for values of the nodes and not for a graph, the number of nodes."""
        name = path.name
        with path.open("rb") as file, library_reading("a compressed file"):
            if path.suffix.lower() == ".zip":
                name, stream = _only_member(zipfile.ZipFile(file))
            else:
                stream = xopen(file, "rb", threads=0)
            is_plain_file = stream is file and file.seekable()  # which can be opened again, unlike a pipe
            self._content = None if is_plain_file else _read_within_limit(stream)
        self.suffix = Path(re.sub(r"\.(gz|bz2|xz|zst)$", "", name.lower())).suffix
        """In lower case, and without that of the compression: '.csv' for edges.CSV.gz."""
        with self.open() as content:
            self.head = content.read(1 << 16)
            """The first bytes."""
        if not self.head:
            raise InputError("the file is empty; check the step that wrote it")

    def open(self) -> IO[bytes]:
        return self.path.open("rb") if self._content is None else io.BytesIO(self._content)

    def read_bytes(self) -> bytes:
        if self._content is not None:
            return self._content
        require_room(self.path.stat().st_size)
        return self.path.read_bytes()

    def read_text(self) -> str:
        """The content, with every line ended by a newline."""
        return self.text.data.decode()

    @cached_property
    def text(self) -> Text:
        """The content as UTF-8, with newlines alone at the ends of lines."""
        data = self.read_bytes()
        if self.options.encoding or not data.isascii():
            data = self._recoded(data)
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if (zero := data.find(b"\0")) >= 0:
            line = data.count(b"\n", 0, zero) + 1
            raise InputError(f"line {line}: it holds a zero byte; set load.encoding or load.format")
        return Text(data if data.endswith(b"\n") else data + b"\n")

    def _recoded(self, data: bytes) -> bytes:
        """As UTF-8, without the byte-order marks of which joined files have several."""
        from charset_normalizer import from_bytes

        encodings = [self.options.encoding] if self.options.encoding else ENCODINGS
        matches = from_bytes(data, cp_isolation=encodings, threshold=1e9, preemptive_behaviour=False)
        # Its own ranking may turn valid UTF-8 into mojibake.
        if (match := min(matches, key=lambda each: each.encoding == "cp1252", default=None)) is None:
            raise InputError("it is not text in a known encoding; set load.encoding, or load.format")
        if match.encoding == "cp1252" and not self.options.encoding:
            note(f"{self.path.name} was read as Windows-1252; set load.encoding if its names look wrong.")
        return match.output().replace(BOM_UTF8, b"")


def require_room(size: int, memory_per_byte: int = MEMORY_PER_BYTE) -> None:
    """Refuse content of `size` bytes unless it can be parsed in the free memory. 16 MB always can."""
    if size > 1 << 24 and size > (limit := available_memory() // memory_per_byte):
        raise InputError(
            f"its content is over {limit / 1e6:,.0f} MB, the most that can be read in the free memory; "
            "use a machine with more memory, or a smaller file"
        )


def require_room_to_unzip(file: IO[bytes], memory_per_byte: int) -> None:
    """Python never unpacks more of a member than its entry declares."""
    require_room(sum(member.file_size for member in zipfile.ZipFile(file).infolist()), memory_per_byte)
    file.seek(0)


def _only_member(archive: zipfile.ZipFile) -> tuple[str, IO[bytes]]:
    names = [name for name in archive.namelist() if not re.search(r"(?i)/$|^__MACOSX/|\breadme", name)]
    if len(names) != 1:
        raise InputError(f"the archive must hold one file and holds {choices(names)}; unpack it")
    return names[0], archive.open(names[0])


def _read_within_limit(stream: IO[bytes]) -> bytes:
    content = io.BytesIO()
    while chunk := stream.read(1 << 22):
        content.write(chunk)
        require_room(content.tell())
    return content.getvalue()
