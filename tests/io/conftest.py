import numpy as np
import pytest

from coarsegrain._util.errors import InputError
from coarsegrain._util.run_log import recording
from coarsegrain.io import Load, load


class Reader:
    """Loads text or bytes as a file, and anything else as it is. Every graph must be well formed."""

    def __init__(self, folder):
        self.folder, self.notes = folder, ""

    def file(self, content, name):
        path = self.folder / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def __call__(self, content, name="input.txt", **options):
        if isinstance(content, str | bytes):
            content, options["path"] = None, self.file(content, name)
        with recording() as journal:
            graph = load(Load(**options), content)
        self.notes = " ".join(journal.notes)
        matrix = graph.matrix.copy()
        matrix.check_format(full_check=True)
        assert matrix.format == "csr" and matrix.shape == (graph.size, graph.size)
        assert matrix.has_canonical_format and matrix.data.all() and np.isfinite(matrix.data).all()
        assert matrix.indices.dtype == graph.matrix.indptr.dtype == np.int32
        assert matrix.dtype in (np.float64, np.complex128) and graph.nodes.dtype in (np.int64, object)
        assert len(set(graph.nodes.tolist())) == graph.size
        assert graph.directed or (matrix != matrix.T).nnz == 0
        return graph

    def arcs(self, *arguments, **options):
        """{(source, target): weight}, with an undirected edge both ways."""
        graph = self(*arguments, **options)
        entries, names = graph.matrix.tocoo(), graph.nodes.tolist()
        return {(names[i], names[j]): w for i, j, w in zip(*entries.coords, entries.data, strict=True)}

    def refusal(self, *arguments, **options):
        with pytest.raises(InputError) as caught:
            self(*arguments, **options)
        message = str(caught.value)
        assert "\n" not in message and "; " in message, "one line, with a way out"
        return message

    @staticmethod
    def both_ways(edges):
        return edges | {(target, source): weight for (source, target), weight in edges.items()}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    return Reader(tmp_path_factory.mktemp("input"))
