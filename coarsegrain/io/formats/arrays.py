"""Binary files of arrays, each read by its own library. Nothing is unpickled."""

import importlib.util
import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain.core.errors import InputError
from coarsegrain.core.memory import require_memory
from coarsegrain.io.objects import chosen_key, interpreted, with_facts
from coarsegrain.io.reading import Reading, Trajectories, library_reading, require_nodes, require_square
from coarsegrain.io.source import Source, require_room, require_room_to_unzip

_SPARSE_PARTS = ("data", "indices", "indptr", "shape")


def read_npy(source: Source) -> np.ndarray:
    with library_reading("a NumPy file"), source.open() as file:
        require_room(file.seek(0, 2), 2)
        file.seek(0)
        return _array(file)


def read_npz(source: Source) -> Reading | Trajectories:
    import zipfile

    options = source.options
    with library_reading("a NumPy archive"), source.open() as file:
        require_room_to_unzip(file, 2)
        archive = zipfile.ZipFile(file)
        members = {name.removesuffix(".npy"): name for name in archive.namelist()}
        shapes = {name: _header(archive.open(member))[0] for name, member in members.items()}

        def array(name: str) -> np.ndarray:
            return _array(archive.open(members[name]))

        if "format" in members and "shape" in members:
            _require_shape(array("shape"))
            file.seek(0)
            return interpreted(_checked(sp.load_npz(file)), options)
        # Graph-learning collections store CSR parts as adj_data, adj_indices and so on.
        sparse = [
            name[:-7]
            for name in members
            if name[-6:] == "indptr" and all(name[:-6] + part in members for part in _SPARSE_PARTS)
        ]
        prefixes = {
            name[:-7]: name[:-6] for name in members if name[:-7] in sparse and name.endswith("indptr")
        }
        shapes |= {name: tuple(array(prefix + "shape").tolist()) for name, prefix in prefixes.items()}
        is_runs = all(len(shape) == 1 for shape in shapes.values()) and all(
            re.fullmatch(r"arr_\d+", name) for name in shapes
        )
        if options.key is None and shapes and is_runs:
            return interpreted([array(name) for name in shapes], options)
        key = chosen_key(list(shapes), _likely(shapes, source), options.key, "array")
        if key in prefixes:
            data, indices, indptr, shape = (array(prefixes[key] + part) for part in _SPARSE_PARTS)
            found = _checked(sp.csr_array((data, indices, indptr), shape=_require_shape(shape)))
        else:
            found = array(key)
    return with_facts(interpreted(found, options), key=key)


def read_mat(source: Source) -> Reading | Trajectories:
    from scipy.io import loadmat, whosmat

    if source.head.startswith(b"MATLAB 7.3"):
        raise InputError("it is a MATLAB 7.3 file; save it again in MATLAB with save(..., '-v7')")
    with library_reading("a MATLAB file"), source.open() as file:
        listed = whosmat(file)
        dense = sum(
            8.0 * np.prod(shape, dtype=float)
            for _, shape, kind in listed
            if kind not in ("sparse", "logical")
        )
        require_memory(2 * dense, "its arrays", "save only the matrix, as a sparse one")
        file.seek(0)
        variables = dict(_numeric_variables(loadmat(file, struct_as_record=False)))
        shapes = {name: value.shape for name, value in variables.items()}
        key = chosen_key(list(shapes), _likely(shapes, source), source.options.key, "variable")
        found = interpreted(_checked(variables[key]), source.options)
    if isinstance(found, Reading) and found.nodes is None:
        found = replace(found, nodes=np.arange(1, found.matrix.shape[0] + 1))
    return with_facts(found, key=key)


def read_h5ad(source: Source) -> Any:
    """Only the graph and the table of cells are read, not the expression matrix."""
    if importlib.util.find_spec("anndata") is None:
        raise InputError("reading AnnData files needs the anndata package; run pip install anndata")
    import anndata
    import h5py

    with (
        library_reading("an AnnData file"),
        source.open() as file,
        h5py.File(file) as store,
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")  # of old encodings, which it reads all the same
        return anndata.AnnData(
            obs=anndata.io.read_elem(store["obs"]),
            obsp=anndata.io.read_elem(store["obsp"]) if "obsp" in store else None,
        )


def _header(file: Any) -> tuple[tuple[int, ...], np.dtype]:
    is_first_version = np.lib.format.read_magic(file) == (1, 0)
    shape, _, dtype = (
        np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
    )(file)
    return shape, dtype


def _array(file: Any) -> np.ndarray:
    shape, dtype = _header(file)
    if dtype.hasobject:
        raise InputError(
            "the array holds Python objects, which are never unpickled; save a sparse matrix with "
            "scipy.sparse.save_npz, and several trajectories with numpy.savez"
        )
    require_memory(
        np.prod(shape, dtype=float) * dtype.itemsize,
        f"an array of the shape {shape}",
        "save it as a sparse matrix",
    )
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)


def _require_shape(shape: np.ndarray) -> tuple[int, int]:
    rows, columns = shape.tolist()
    require_square(rows, columns)
    require_nodes(rows)
    return rows, columns


def _checked(matrix: Any) -> Any:
    """SciPy's compiled code trusts the indices."""
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)
    return matrix


def _likely(shapes: Mapping[str, tuple[int, ...]], source: Source) -> list[str]:
    """The square matrices; or the vectors, if there is none or a trajectory is asked for."""
    square = [name for name, shape in shapes.items() if len(shape) == 2 and shape[0] == shape[1] > 1]
    vectors = [name for name, shape in shapes.items() if shape and np.prod(shape) == max(shape) > 1]
    if source.options.kind == "trajectory" or not square:
        return vectors
    return [name for name in square if name == "Problem.A"] or square


def _numeric_variables(variables: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The fields of a struct are named as in MATLAB: Problem.A."""
    for name, value in variables.items():
        if sp.issparse(value) or (
            isinstance(value, np.ndarray) and value.dtype.kind in "biufc" and name[0] != "_"
        ):
            yield prefix + name, value
        elif isinstance(value, np.ndarray) and value.size == 1 and hasattr(value.flat[0], "_fieldnames"):
            yield from _numeric_variables(vars(value.flat[0]), f"{prefix}{name}.")
