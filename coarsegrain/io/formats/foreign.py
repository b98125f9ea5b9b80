"""Files that would pass for tables and are none. Each is named, with a way to convert it."""

import re
from typing import NamedTuple

from coarsegrain._util.errors import InputError
from coarsegrain.io.source import Source


class Foreign(NamedTuple):
    name: str
    advice: str
    start: bytes | None = None
    """A regular expression that matches at the start of its files."""
    suffixes: tuple[str, ...] = ()
    is_table_with_comments: bool = False
    """It is read as a table if the user sets `load.comments`."""


def _through(reader: str) -> str:
    return f"pass {reader}(path) to coarsen, or save that graph as GraphML"


_GEPHI = "open it in Gephi and export it as GraphML"
_TIME_MARK = rb"[#%] *(t|time|step|frame|day|year|slice|snapshot|layer|network|graph)[ :=]*\d[-\d.]*:?"
FOREIGN = [
    Foreign("a tar archive", "unpack it and give the file that holds the graph", rb"(?s).{257}ustar[\0 ]"),
    Foreign("an old Excel workbook", "save it as .xlsx or .csv", rb"\xd0\xcf\x11\xe0"),
    Foreign("an archive or a workbook", "name it .zip or .xlsx, or save it as .csv", rb"PK\x03\x04"),
    Foreign("a Python pickle, which is never loaded", "save the graph as GraphML", rb"\x80[\x02-\x05]"),
    Foreign("a Git LFS pointer, and not the data", "run git lfs pull", rb"version https://git-lfs"),
    Foreign("a web page", "download the raw file, or save its table as CSV", rb"(?i)\s*<(!doctype )?html"),
    Foreign("JSON", "set load.format to json", rb'\s*(\{\s*"|\[\s*[{"]|\[\s*\[\s*[\d"])'),
    Foreign(
        "DOT",
        "convert it with Graphviz, as in: gv2gml -o graph.gml graph.dot",
        rb"(?i)(\s*(//|#).*\n|\s*/\*(?s:.*?)\*/)*+\s*(strict +)?(di)?graph\b[^\n,;{]*\s*\{",
        (".dot", ".gv"),
    ),
    Foreign(
        "a TNTP road network",
        "set load.comments to '<~', load.separator to space, load.directed to true, and load.columns to "
        "[1, 2, 3] for the capacities, or to [1, 2, 4] with load.weights as lengths",
        rb"\s*<NUMBER OF (ZONES|NODES)>",
        is_table_with_comments=True,
    ),
    Foreign("XGMML", "open it in Cytoscape and export it as GraphML", rb"(?s)\s*<.*XGMML", (".xgmml",)),
    Foreign("GDF", _GEPHI, rb"(?i)\s*nodedef>", (".gdf",)),
    Foreign("a Tulip file", _GEPHI, rb"\s*\(tlp\s", (".tlp",)),
    Foreign("a UCINET file", _through("igraph.Graph.Read_DL"), rb"(?i)\s*dl[\s,]+n\s*=", (".dl",)),
    Foreign("a LEDA file", _through("networkx.read_leda"), rb"(#.*\n)*LEDA\.GRAPH"),
    Foreign("graph6", _through("networkx.read_graph6"), rb">>graph6<<", (".g6",)),
    Foreign(
        "LGL",
        _through("igraph.Graph.Read_Lgl") + "; or set load.comments to '#' if its other lines are edges",
        rb"(# \S+\s*\n)+([^#\s,;][^\s,;]*( \S+)?\s*\n)+# \S+\s*\n\S",
        (".lgl",),
        is_table_with_comments=True,
    ),
    Foreign(
        "TGF",
        "delete the lines down to the #, and set load.columns to [1, 2]; or set load.comments to '#' if the "
        "lines above it are edges too",
        rb"(?![01] [^\d\n])([^#%\n].*\n)+#\s*\n[^#]",  # a table's reader understands numbered labels
        is_table_with_comments=True,
    ),
    Foreign("a hypergraph", "list the pairs of nodes in each hyperedge", None, (".hgr", ".hmetis", ".patoh")),
    Foreign(
        "a list of several times or layers",
        "keep one of them, or set load.comments to '#%' to add them up",
        rb"(?is)(?:.*?\n)?" + _TIME_MARK + rb"\n[^#%].*?\n[#%] *\1\W*\d",
        is_table_with_comments=True,
    ),
]


def refuse_foreign(source: Source) -> None:
    """Refuse a file that is about to be read as a table, if its start or its suffix shows another format."""
    is_overruled = getattr(source.options, "format", None) or source.options.comments is not None
    for each in FOREIGN:
        if each.is_table_with_comments and (source.options.comments is not None or source.rows):
            continue
        # Text is judged once it is decoded, which would fail for the binary formats before it.
        start = source.text.data[: len(source.head)] if each.is_table_with_comments else source.head
        is_by_suffix = source.suffix in each.suffixes and not is_overruled
        if is_by_suffix or (each.start and re.match(each.start, start.removeprefix(b"\xef\xbb\xbf"))):
            raise InputError(f"it looks like {each.name}; {each.advice}")
