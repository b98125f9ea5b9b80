"""Binary files of arrays, each read by its own library. Nothing is unpickled."""

import importlib.util
import math
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import InputError
from coarsegrain._util.memory import require_memory
from coarsegrain.io.checks import chosen_key, library_reading, require_nodes
from coarsegrain.io.names import coordinates, is_position, objects
from coarsegrain.io.objects import interpreted
from coarsegrain.io.reading import Reading, with_facts
from coarsegrain.io.source import Source, require_room_to_unzip

Shapes = Mapping[str, tuple[int, ...]]


def read_npy(source: Source) -> np.ndarray:
    with library_reading("a NumPy file"), source.open() as file:
        return _array(file)


def read_npz(source: Source) -> Any:
    with library_reading("a NumPy archive"), source.open() as file:
        require_room_to_unzip(file, 2)
        archive = zipfile.ZipFile(file)
        shapes = {name.removesuffix(".npy"): _header(archive.open(name))[0] for name in archive.namelist()}
        # Graph-learning collections store CSR parts as adj_data, adj_indices and so on.
        starts = [name.removesuffix("indptr") for name in shapes if name.endswith("indptr")]
        prefixes = {start[:-1]: start for start in starts}

        def array(name: str) -> Any:
            if name not in prefixes:
                return _array(archive.open(f"{name}.npy"))
            parts = tuple(array(prefixes[name] + part) for part in ("data", "indices", "indptr"))
            return sp.csr_array(parts, shape=shapes[name])

        if "format" in shapes and "shape" in shapes:
            require_nodes(int(array("shape").max()))
            return _checked(sp.load_npz(source.open()))
        is_unnamed = all(name.startswith("arr_") and len(shape) == 1 for name, shape in shapes.items())
        if is_unnamed and not (source.options.key or source.rows):
            return list(map(array, shapes))
        shapes |= {name: tuple(array(prefix + "shape").tolist()) for name, prefix in prefixes.items()}
        return _chosen(source, shapes, array, "array", 0)


def read_mat(source: Source) -> Any:
    from scipy.io import loadmat, whosmat

    if source.head.startswith(b"MATLAB 7.3"):
        raise InputError("it is a MATLAB 7.3 file; save it again in MATLAB with save(..., '-v7')")
    # Of objects, SciPy warns that they all have one name.
    with library_reading("a MATLAB file"), source.open() as file, warnings.catch_warnings(action="ignore"):
        with suppress(TypeError):  # at an object, such as a string, a table or a graph, which has no shape
            sizes = [
                math.prod(shape) for _, shape, kind in whosmat(file) if kind not in ("sparse", "logical")
            ]
            require_memory(16 * sum(sizes), "its arrays", "save only the matrix, as a sparse one")
        file.seek(0)
        variables = dict(_variables(loadmat(file, struct_as_record=False)))
        shapes = {name: value.shape for name, value in variables.items() if value.dtype.kind in "biufc"}
        found = _chosen(source, shapes, variables.__getitem__, "variable", 1)
        for name in filter(re.compile(r"(.*\.)?(node)?(label|name)s?").fullmatch, variables.keys() - shapes):
            if isinstance(found, Reading) and variables[name].size == found.matrix.shape[0]:
                words = ["".join(map(str, np.ravel(each))).strip() or None for each in variables[name].flat]
                found = replace(found, attributes={"label": objects(words), **found.attributes})
        return found


def read_h5ad(source: Source) -> Any:
    """Only the graph and the table of cells are read, not the expression matrix."""
    with opened_h5ad(source) as (store, read):
        import anndata

        return anndata.AnnData(**{name: read(store[name]) for name in ("obs", "obsp") if name in store})


@contextmanager
def opened_h5ad(source: Source) -> Iterator[tuple[Any, Callable[[Any], Any]]]:
    """The file's HDF5 store, and the function that reads one element of it."""
    if importlib.util.find_spec("anndata") is None:
        raise InputError("reading AnnData files needs the anndata package; run pip install anndata")
    import anndata
    import h5py

    if not hasattr(anndata, "io"):
        raise InputError("reading AnnData files needs anndata 0.11 or later; run pip install -U anndata")
    quiet = warnings.catch_warnings(action="ignore")  # of old encodings, which it reads all the same
    with library_reading("an AnnData file"), source.open() as file, h5py.File(file) as store, quiet:
        yield store, anndata.io.read_elem


def _header(file: Any) -> tuple[tuple[int, ...], bool, np.dtype]:
    if np.lib.format.read_magic(file) == (1, 0):
        return np.lib.format.read_array_header_1_0(file)
    return np.lib.format.read_array_header_2_0(file)


def _array(file: Any) -> np.ndarray:
    shape, _, dtype = _header(file)
    if dtype.hasobject:
        raise InputError(
            "the array holds Python objects, which are never unpickled; save a sparse matrix with "
            "scipy.sparse.save_npz, and several trajectories with numpy.savez"
        )
    require_memory(math.prod(shape) * dtype.itemsize, f"an array of the shape {shape}", "save a sparse one")
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)


def _checked(matrix: Any) -> Any:
    """SciPy's compiled code trusts the indices."""
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)
    return matrix


def _chosen(source: Source, shapes: Shapes, array: Callable[[str], Any], what: str, first: int) -> Any:
    """The one among a file's arrays that is wanted. A graph's nodes count from `first`."""
    key = chosen_key(list(shapes), _likely(shapes, source), source.options.key, what)
    if source.rows:
        return _checked(array(key))
    found = interpreted(_checked(array(key)), source.options.model_copy(update={"key": None}))
    if isinstance(found, Reading) and found.nodes is None:
        size = found.matrix.shape[0]
        places = [name for name in shapes if shapes[name] in ((size, 2), (size, 3)) and is_position(name)]
        attributes = coordinates(array(places[0])) if places else {}
        found = replace(found, nodes=np.arange(max(found.matrix.shape)) + first, attributes=attributes)
    return with_facts(found, key=key)


def _likely(shapes: Shapes, source: Source) -> list[str]:
    """The square matrices; or the vectors, if there is none or a trajectory is asked for."""
    square = [name for name, shape in shapes.items() if len(shape) == 2 and shape[0] == shape[1] > 1]
    vectors = [name for name, shape in shapes.items() if shape and np.prod(shape) == max(shape) > 1]
    oblong = [name for name, shape in shapes.items() if len(shape) == 2 and name not in square + vectors]
    if source.rows or (source.options.bipartite and oblong):
        return [name for name in oblong if source.rows in (None, shapes[name][0])]
    if source.options.kind == "trajectory" or not square:
        return vectors
    return [name for name in square if name == "Problem.A"] or [n for n in square if not is_position(n)]


def _variables(variables: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The fields of a struct are named as in MATLAB: Problem.A."""
    for name, value in variables.items():
        if isinstance(value, np.ndarray) and value.size == 1 and hasattr(value.flat[0], "_fieldnames"):
            yield from _variables(vars(value.flat[0]), f"{prefix}{name}.")
        elif hasattr(value, "dtype") and name[0] != "_":
            yield prefix + name, value
