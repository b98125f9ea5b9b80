"""The built-in formats. A parser is imported only when a file needs it."""

from pkgutil import resolve_name
from typing import Any, ClassVar

from coarsegrain.io.loader import Loader
from coarsegrain.io.source import Source


class Parsed(Loader):
    """A format that one function of this package reads."""

    parser: ClassVar[str]
    """The function, as 'module.function'."""

    def read(self, source: Source) -> Any:
        return resolve_name(f"coarsegrain.io.formats.{self.parser}")(source)


class Table(Parsed):
    """Text in columns: a list of edges, a matrix with or without labels, or a trajectory."""

    name = "table"
    suffixes = (".csv", ".tsv", ".edges", ".edgelist", ".txt")
    several_files = True
    parser = "sheets.read_table"


class Xlsx(Parsed):
    """A table on one sheet of an Excel workbook."""

    name = "xlsx"
    suffixes = (".xlsx", ".xlsm")
    several_files = True
    parser = "sheets.read_workbook"


class Parquet(Parsed):
    """A table in Apache Parquet."""

    name = "parquet"
    suffixes = (".parquet", ".pq")
    signature = rb"PAR1[\0-\x1f]"
    several_files = True
    parser = "sheets.read_parquet"


class MatrixMarket(Parsed):
    """Matrix Market: coordinate or array, with any field and symmetry. Nodes count from 1."""

    name = "matrix-market"
    suffixes = (".mtx", ".mm")
    signature = rb"(?i)\s*%+ ?MatrixMarket\s"
    parser = "matrix_market.read"


class Metis(Parsed):
    """METIS and Chaco adjacency lists, with edge and node weights. Nodes count from 1."""

    name = "metis"
    suffixes = (".graph", ".mgraph", ".metis", ".chaco")
    parser = "metis.read"


class Dimacs(Parsed):
    """DIMACS (`p sp`, `p edge`, `p max`) and PACE (`p tw` and its kin). Nodes count from 1."""

    name = "dimacs"
    suffixes = (".gr", ".dimacs", ".pace", ".col", ".clq")
    signature = rb"(\s*c([ \t][^\r\n]*)?[\r\n])*\s*p[ \t]+[a-z]+[ \t]+\d+[ \t]+\d+\s"
    parser = "dimacs.read"


class Pajek(Parsed):
    """Pajek networks: arcs, edges, their lists, and matrices."""

    name = "pajek"
    suffixes = (".net", ".paj")
    signature = rb"(?i)(\s*%[^\r\n]*[\r\n])*\s*\*(network|vertices|partition|vector)\s"
    parser = "pajek.read"


class Prism(Parsed):
    """The explicit transitions of a Markov chain from PRISM or Storm."""

    name = "prism"
    suffixes = (".tra",)
    signature = rb"(?i)\s*([cd]tmc\s*[\r\n]|#\s*Transitions \()"
    parser = "prism.read"


class Gml(Parsed):
    """GML, with repeated edges. Labels name the nodes if all differ."""

    name = "gml"
    suffixes = (".gml",)
    signature = rb"(\s*(Creator|Version|#)[^\r\n]*[\r\n])*\s*graph\s*\["
    parser = "gml.read"


class Graphml(Parsed):
    """GraphML. Nested graphs are flattened."""

    name = "graphml"
    suffixes = (".graphml",)
    signature = rb"(?s)\s*(<[?!].*)?<graphml[\s>]"
    parser = "xml_graphs.read_graphml"


class Gexf(Parsed):
    """Gephi's GEXF. Labels name the nodes if all differ."""

    name = "gexf"
    suffixes = (".gexf",)
    signature = rb"(?s)\s*(<[?!].*)?<gexf[\s>]"
    parser = "xml_graphs.read_gexf"


class Json(Parsed):
    """JSON: nodes and links as networkx, D3 and Cytoscape write them, neighbours by node, or a matrix."""

    name = "json"
    suffixes = (".json", ".cyjs")
    parser = "json_graphs.read"


class Adjlist(Parsed):
    """networkx's adjacency lists: on each line, a node and then its neighbours."""

    name = "adjlist"
    suffixes = (".adjlist",)
    # networkx's three comments, and later a node without neighbours, which no list of edges has.
    signature = rb"#.*\n# GMT .*\n#.*\n(.*\n)*?[^\s#,;]+\r?\n"
    parser = "neighbours.read_adjlist"


class Sif(Parsed):
    """Cytoscape's SIF: on each line, a node, a type of interaction, and the nodes that it acts on."""

    name = "sif"
    suffixes = (".sif",)
    parser = "neighbours.read_sif"


class Npy(Parsed):
    """One NumPy array: a matrix or a trajectory."""

    name = "npy"
    suffixes = (".npy",)
    signature = rb"\x93NUMPY"
    parser = "arrays.read_npy"


class Npz(Parsed):
    """NumPy arrays, or a sparse matrix from `scipy.sparse.save_npz`."""

    name = "npz"
    suffixes = (".npz",)
    parser = "arrays.read_npz"


class Mat(Parsed):
    """A MATLAB file up to version 7, SuiteSparse's included. Nodes count from 1."""

    name = "mat"
    suffixes = (".mat",)
    signature = rb"MATLAB \d\.\d MAT-file"
    parser = "arrays.read_mat"


class H5ad(Parsed):
    """An `obsp` entry of an AnnData file. It needs anndata."""

    name = "h5ad"
    suffixes = (".h5ad",)
    parser = "arrays.read_h5ad"


LOADERS: list[type[Loader]] = [
    Table, Xlsx, Parquet, MatrixMarket, Metis, Dimacs, Pajek, Prism, Gml, Graphml, Gexf, Json, Adjlist, Sif,
    Npy, Npz, Mat, H5ad,
]  # fmt: skip
