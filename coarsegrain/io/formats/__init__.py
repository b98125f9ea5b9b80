"""The built-in formats. A parser is imported only when a file needs it."""

from pkgutil import resolve_name
from typing import Any, ClassVar

from coarsegrain.io.loader import Loader
from coarsegrain.io.source import Source


class Parsed(Loader):
    """A format that one function of this package reads."""

    parser: ClassVar[str]

    def read(self, source: Source) -> Any:
        return resolve_name(f"coarsegrain.io.{self.parser}")(source)


class TextTable(Parsed):
    """Text in columns: a list of edges, a matrix with or without labels, or a trajectory."""

    name = "table"
    suffixes = (".csv", ".tsv", ".edges", ".edgelist", ".txt")
    several_files = True
    parser = "dialect.read_table"


class Workbook(Parsed):
    """A table on one sheet of an Excel workbook."""

    name = "xlsx"
    suffixes = (".xlsx", ".xlsm")
    several_files = True
    parser = "formats.sheets.read_workbook"


class Parquet(Parsed):
    """A table in Apache Parquet."""

    name = "parquet"
    suffixes = (".parquet", ".pq")
    signature = rb"PAR1[\x00-\x1f]"
    several_files = True
    parser = "formats.sheets.read_parquet"


class MatrixMarket(Parsed):
    """Matrix Market: coordinate or array, with any field and symmetry. Nodes count from 1."""

    name = "matrix-market"
    suffixes = (".mtx", ".mm")
    signature = rb"(?i)\s*%+ ?MatrixMarket\s"
    parser = "formats.matrix_market.read"


class Metis(Parsed):
    """METIS and Chaco adjacency lists, with edge and node weights. Nodes count from 1."""

    name = "metis"
    suffixes = (".graph", ".mgraph", ".metis", ".chaco")
    parser = "formats.metis.read"


class Dimacs(Parsed):
    """DIMACS (`p sp`, `p edge`, `p max`) and PACE (`p tw` and its kin). Nodes count from 1."""

    name = "dimacs"
    suffixes = (".gr", ".dimacs", ".pace", ".col", ".clq")
    signature = rb"(\s*c([ \t][^\r\n]*)?[\r\n])*\s*p[ \t]+[a-z]+[ \t]+\d+[ \t]+\d+\s"
    parser = "formats.dimacs.read"


class Pajek(Parsed):
    """Pajek networks: arcs, edges, their lists, and matrices."""

    name = "pajek"
    suffixes = (".net", ".paj")
    signature = rb"(?i)(\s*%[^\r\n]*[\r\n])*\s*\*(network|vertices)\s"
    parser = "formats.pajek.read"


class Prism(Parsed):
    """The explicit transitions of a Markov chain from PRISM or Storm."""

    name = "prism"
    suffixes = (".tra",)
    signature = rb"(?i)\s*([cd]tmc\s*[\r\n]|#\s*Transitions \()"
    parser = "formats.prism.read"


class Gml(Parsed):
    """GML, with repeated edges. Labels name the nodes if all differ."""

    name = "gml"
    suffixes = (".gml",)
    signature = rb"(\s*(Creator|Version|#)[^\r\n]*[\r\n])*\s*graph\s*\["
    parser = "formats.gml.read"


class GraphMl(Parsed):
    """GraphML. Nested graphs are flattened."""

    name = "graphml"
    suffixes = (".graphml",)
    signature = rb"(?s)\s*(<[?!].*)?<graphml[\s>]"
    parser = "formats.markup.read_graphml"


class Gexf(Parsed):
    """Gephi's GEXF. Labels name the nodes if all differ."""

    name = "gexf"
    suffixes = (".gexf",)
    signature = rb"(?s)\s*(<[?!].*)?<gexf[\s>]"
    parser = "formats.markup.read_gexf"


class Npy(Parsed):
    """One NumPy array: a matrix or a trajectory."""

    name = "npy"
    suffixes = (".npy",)
    signature = rb"\x93NUMPY"
    parser = "formats.arrays.read_npy"


class Npz(Parsed):
    """NumPy arrays, or a sparse matrix from `scipy.sparse.save_npz`."""

    name = "npz"
    suffixes = (".npz",)
    parser = "formats.arrays.read_npz"


class Matlab(Parsed):
    """A MATLAB file up to version 7, SuiteSparse's included. Nodes count from 1."""

    name = "mat"
    suffixes = (".mat",)
    signature = rb"MATLAB \d\.\d MAT-file"
    parser = "formats.arrays.read_mat"


class H5ad(Parsed):
    """An `obsp` entry of an AnnData file. It needs the anndata package."""

    name = "h5ad"
    suffixes = (".h5ad",)
    parser = "formats.arrays.read_h5ad"


LOADERS: list[type[Loader]] = [
    TextTable, Workbook, Parquet, MatrixMarket, Metis, Dimacs, Pajek, Prism, Gml, GraphMl, Gexf,
    Npy, Npz, Matlab, H5ad,
]  # fmt: skip
