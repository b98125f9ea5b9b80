"""The class of file formats, and the choice of one for a file."""

import re
from abc import abstractmethod
from typing import Any, ClassVar

from coarsegrain.core.component import Component
from coarsegrain.core.registry import components, find, is_built_in, provider_of
from coarsegrain.io.source import Source


class Loader(Component):
    """Reads one file format."""

    stage = "load"
    suffixes: ClassVar[tuple[str, ...]] = ()
    """The endings of its files, as '.csv'."""
    signature: ClassVar[bytes | None] = None
    """A regular expression that matches at the start of its files and of no others."""
    several_files: ClassVar[bool] = False
    """`read` gives a DataFrame, and several files can make up one list of edges."""

    @abstractmethod
    def read(self, source: Source) -> Any:
        """Anything that `coarsen` takes in memory, such as a sparse array or a DataFrame, or a `Reading`.

        Raise `InputError` for a bad file, starting with the line if there is one: 'line 3: ...'.
        """


def loader_for(source: Source) -> Loader:
    """By content, else by suffix, else as a table. A plugin never takes a file that a built-in claims."""
    head = source.head.removeprefix(b"\xef\xbb\xbf")
    built_in = [each for each in components("load") if is_built_in(provider_of(each))]
    for loaders in (built_in, components("load")):
        by_content = [each for each in loaders if each.signature and re.match(each.signature, head)]
        by_suffix = [each for each in loaders if source.suffix in each.suffixes]
        if claims := by_content + by_suffix:
            return claims[0]()
    return find("load", "table")()


def format_name(word: str) -> str:
    """A suffix does as the name of its format: 'csv', 'mtx'."""
    loaders = components("load")
    if any(each.name == word for each in loaders):
        return word
    return next((each.name for each in loaders if f".{word.lower().lstrip('.')}" in each.suffixes), word)
