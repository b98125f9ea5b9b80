"""A file as bytes and as text, within the limits of memory."""

from __future__ import annotations

import importlib
import io
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import IO, TYPE_CHECKING

from coarsegrain.core.errors import InputError
from coarsegrain.core.journal import note
from coarsegrain.core.memory import available_memory
from coarsegrain.io.reading import choices, library_reading, shown

if TYPE_CHECKING:
    from coarsegrain.io.options import Load

HEAD = 1 << 16
CHUNK = 1 << 24
MEMORY_PER_BYTE = 6
"""Parsing takes about this many times the size of the text."""
ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "cp1252"]
_CODECS = {
    rb"\x1f\x8b": "gzip",
    rb"BZh[1-9](1AY|\x17rE)": "bz2",
    rb"\xfd7zXZ": "lzma",
    rb"\x28\xb5\x2f\xfd": "zstd",
}
_PACKED = {".gz", ".bz2", ".xz", ".zst", ".zip"}


@dataclass(frozen=True)
class Text:
    """UTF-8 from the byte `start`, which begins line number `line`. Every line ends in a newline."""

    data: bytes
    start: int = 0
    line: int = 1

    def lines(self) -> Iterator[tuple[str, Text]]:
        """Each line, with the text that begins at it."""
        here = self
        while here.start < len(self.data):
            rest = here.next()
            yield self.data[here.start : rest.start - 1].decode(), here
            here = rest

    def next(self) -> Text:
        return Text(self.data, self.data.index(b"\n", self.start) + 1, self.line + 1)

    def blocks(self, size: int) -> list[memoryview]:
        """Runs of whole lines, of about `size` bytes."""
        cuts, end = [self.start], len(self.data)
        while cuts[-1] < end:
            cuts.append(self.data.index(b"\n", min(cuts[-1] + size, end - 1)) + 1)
        return [memoryview(self.data)[start:stop] for start, stop in pairwise(cuts)]

    def holds(self, piece: bytes) -> bool:
        return self.data.find(piece, self.start) >= 0

    def replaced(self, pattern: bytes, by: bytes = b"") -> Text:
        """`pattern` sees a newline before the first line too, and must leave the newlines in place."""
        return Text(re.sub(pattern, by, b"\n" + self.data[self.start :]), 1, self.line)

    def without_comments(self, marks: str) -> Text:
        """The lines that begin with one of `marks` become empty."""
        if not any(self.holds(mark.encode()) for mark in marks):
            return self
        return self.replaced(rb"\n[ \t]*[%s][^\n]*" % re.escape(marks).encode(), b"\n")

    def first_line(self, marks: str, expected: str) -> tuple[list[str], Text]:
        """The words of the first line that is neither empty nor a comment, and the text that begins at it."""
        for line, here in self.lines():
            if (words := line.split()) and words[0][0] not in marks:
                return words, here
        raise InputError(f"the file ends before {expected}; it is empty or cut short, so copy it again")


class Source:
    """The file that a loader reads. Compression is already undone."""

    def __init__(self, path: Path, options: Load) -> None:
        self.path, self.options = path, options
        self._name = path.name
        self._unpacked: bytes | None = None
        with path.open("rb") as file:
            self.head: bytes = file.peek(HEAD)[:HEAD] if not file.seekable() else _peeked(file)
            """The first bytes."""
            codec = next((name for magic, name in _CODECS.items() if re.match(magic, self.head)), None)
            if codec or path.suffix.lower() == ".zip" or not path.is_file():
                with library_reading("a compressed file"):
                    self._unpacked = _read_within_limit(self._unpacking(file, codec))
                self.head = self._unpacked[:HEAD]
        if not self.head:
            raise InputError("the file is empty; check the step that wrote it")
        if self.head[257:263] in (b"ustar\0", b"ustar "):
            raise InputError("it is a tar archive; unpack it and give the file that holds the graph")

    @property
    def suffix(self) -> str:
        """In lower case, and without that of the compression: '.csv' for edges.CSV.gz."""
        name = Path(self._name.lower())
        return (Path(name.stem) if name.suffix in _PACKED else name).suffix

    def open(self) -> IO[bytes]:
        return self.path.open("rb") if self._unpacked is None else io.BytesIO(self._unpacked)

    def read_bytes(self) -> bytes:
        if self._unpacked is not None:
            return self._unpacked
        require_room(self.path.stat().st_size)
        return self.path.read_bytes()

    def read_text(self) -> str:
        """The content, with every line ended by a newline."""
        return self.text.data.decode()

    @cached_property
    def text(self) -> Text:
        from charset_normalizer import from_bytes

        encodings = [self.options.encoding] if self.options.encoding else ENCODINGS
        match = from_bytes(
            self.read_bytes(), cp_isolation=encodings, threshold=10, preemptive_behaviour=False
        ).best()
        if match is None:
            raise InputError("it is not text in a known encoding; set load.encoding, or load.format")
        data = bytes(match.raw) if match.encoding == "ascii" else match.output()
        if (zero := data.find(b"\0")) >= 0:
            line = data.count(b"\n", 0, zero) + 1
            raise InputError(
                f"line {line}: it holds a zero byte, so the file is damaged or is not plain text; "
                "copy it again, or set load.format or load.encoding"
            )
        if match.encoding == "cp1252" and not self.options.encoding:
            note(f"{self.path.name} was read as Windows-1252; set load.encoding if its names look wrong.")
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        return Text(data if data.endswith(b"\n") else data + b"\n")

    def _unpacking(self, file: IO[bytes], codec: str | None) -> IO[bytes]:
        if codec == "zstd":
            return importlib.import_module("pyarrow").CompressedInputStream(file, codec)
        if codec:
            return importlib.import_module(codec).open(file)
        if self.path.suffix.lower() != ".zip":
            return file
        archive = zipfile.ZipFile(file)
        members = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/", name)]
        if len(members) != 1:
            raise InputError(f"the archive must hold one file and holds {choices(members)}; unpack it")
        self._name = members[0]
        return archive.open(members[0])


def declared_sizes(words: list[str], line: int, expected: str, counts: tuple[int, ...]) -> list[int]:
    """The whole numbers of a line that declares sizes. `counts` says how many there may be."""
    if len(words) not in counts or not all(re.fullmatch("[0-9]{1,30}", word) for word in words):
        raise InputError(
            f"line {line}: expected {expected} and found {shown(' '.join(words))}; "
            "correct it, or set load.format if the file has another format"
        )
    return list(map(int, words))


def require_room(size: int, memory_per_byte: int = MEMORY_PER_BYTE) -> None:
    if size > CHUNK and size > (limit := available_memory() // memory_per_byte):
        raise _too_large(limit)


def require_room_to_unzip(file: IO[bytes], memory_per_byte: int) -> None:
    """Python never unpacks more of a member than its entry declares."""
    require_room(sum(member.file_size for member in zipfile.ZipFile(file).infolist()), memory_per_byte)
    file.seek(0)


def _too_large(limit: int) -> InputError:
    return InputError(
        f"its content is over {limit / 1e6:,.0f} MB, the most that can be read in the free memory; "
        "use a machine with more memory, or a smaller file"
    )


def _peeked(file: IO[bytes]) -> bytes:
    head = file.read(HEAD)
    file.seek(0)
    return head


def _read_within_limit(stream: IO[bytes]) -> bytes:
    limit, content = max(available_memory() // MEMORY_PER_BYTE, CHUNK), io.BytesIO()
    while chunk := stream.read(1 << 20):
        content.write(chunk)
        if content.tell() > limit:
            raise _too_large(limit)
    return content.getvalue()
