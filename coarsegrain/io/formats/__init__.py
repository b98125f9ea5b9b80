"""The built-in formats. A parser is imported only when a file needs it."""

from pkgutil import resolve_name
from typing import Any, ClassVar

from coarsegrain.io.loader import Loader
from coarsegrain.io.source import Source


class Parsed(Loader):
    """A format that one function of this package reads."""

    parser: ClassVar[str]

    def read(self, source: Source) -> Any:
        return resolve_name(f"coarsegrain.io.formats.{self.parser}")(source)


LOADERS: list[type[Loader]] = []


def _add(name: str, parser: str, suffixes: str, about: str, signature: bytes | None = None) -> None:
    traits: dict[str, Any] = {"__doc__": about, "__module__": __name__, "name": name, "parser": parser}
    traits.update(suffixes=tuple(suffixes.split()), signature=signature, several_files="sheets." in parser)
    title = name.title().replace("-", "")
    LOADERS.append(globals().setdefault(title, type(title, (Parsed,), traits)))  # where pickle looks for it


# fmt: off
_add("table", "sheets.read_table", ".csv .tsv .edges .edgelist .txt",
     "Text in columns: a list of edges, a matrix with or without labels, or a trajectory.")
_add("xlsx", "sheets.read_workbook", ".xlsx .xlsm", "A table on one sheet of an Excel workbook.")
_add("parquet", "sheets.read_parquet", ".parquet .pq", "A table in Apache Parquet.", rb"PAR1[\0-\x1f]")
_add("matrix-market", "numbered.read_matrix_market", ".mtx .mm",
     "Matrix Market: coordinate or array, with any field and symmetry. Nodes count from 1.",
     rb"(?i)\s*%+ ?MatrixMarket\s")
_add("metis", "numbered.read_metis", ".graph .mgraph .metis .chaco",
     "METIS and Chaco adjacency lists, with edge and node weights. Nodes count from 1.")
_add("dimacs", "numbered.read_dimacs", ".gr .dimacs .pace .col .clq",
     "DIMACS (`p sp`, `p edge`, `p max`) and PACE (`p tw` and its kin). Nodes count from 1.",
     rb"(\s*c([ \t][^\r\n]*)?[\r\n])*\s*p[ \t]+[a-z]+[ \t]+\d+[ \t]+\d+\s")
_add("pajek", "pajek.read", ".net .paj", "Pajek networks: arcs, edges, their lists, and matrices.",
     rb"(?i)(\s*%[^\r\n]*[\r\n])*\s*\*(network|vertices|partition|vector)\s")
_add("prism", "numbered.read_prism", ".tra",
     "The explicit transitions of a Markov chain from PRISM or Storm.",
     rb"(?i)\s*([cd]tmc\s*[\r\n]|#\s*Transitions \()")
_add("gml", "markup.read_gml", ".gml", "GML, with repeated edges. Labels name the nodes if all differ.",
     rb"(\s*(Creator|Version|#)[^\r\n]*[\r\n])*\s*graph\s*\[")
_add("graphml", "markup.read_graphml", ".graphml", "GraphML. Nested graphs are flattened.",
     rb"(?s)\s*(<[?!].*)?<graphml[\s>]")
_add("gexf", "markup.read_gexf", ".gexf", "Gephi's GEXF. Labels name the nodes if all differ.",
     rb"(?s)\s*(<[?!].*)?<gexf[\s>]")
_add("npy", "arrays.read_npy", ".npy", "One NumPy array: a matrix or a trajectory.", rb"\x93NUMPY")
_add("npz", "arrays.read_npz", ".npz", "NumPy arrays, or a sparse matrix from `scipy.sparse.save_npz`.")
_add("mat", "arrays.read_mat", ".mat",
     "A MATLAB file up to version 7, SuiteSparse's included. Nodes count from 1.", rb"MATLAB \d\.\d MAT-file")
_add("h5ad", "arrays.read_h5ad", ".h5ad", "An `obsp` entry of an AnnData file. It needs anndata.")
