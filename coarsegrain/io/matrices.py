"""NumPy's and SciPy's arrays, once it is known whether they are a matrix or trajectories."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import InputError
from coarsegrain.io.checks import refuse_first, require_nodes
from coarsegrain.io.names import is_missing, name_array
from coarsegrain.io.reading import Reading, Trajectories


def sparse_reading(matrix: Any) -> Reading:
    if matrix.ndim != 2:
        raise InputError(f"the sparse array has the shape {matrix.shape}; give a square matrix")
    require_nodes(max(matrix.shape))
    return Reading(matrix, weighted=matrix.dtype != bool)


def dense_reading(array: np.ndarray) -> Reading:
    """A masked entry is no edge."""
    array = np.ma.filled(array, 0)
    if array.dtype.kind not in "biufc" or array.dtype == np.float16:
        try:
            array = array.astype(complex if array.dtype == object else float)
        except (TypeError, ValueError):
            raise InputError(f"the matrix holds values of the type {array.dtype}; give numbers") from None
    return sparse_reading(sp.csr_array(array.astype(array.dtype.newbyteorder("="), copy=False)))


def state_runs(runs: Iterable[np.ndarray]) -> Trajectories:
    """Trajectories from one-dimensional arrays of states. Masked frames cut a run."""
    pieces = []
    for run in runs:
        spans = np.ma.clump_unmasked(run) if np.ma.is_masked(run) else [slice(None)]
        pieces += [_states(np.asarray(run[span])) for span in spans]
    return Trajectories(pieces)


def _states(run: np.ndarray) -> np.ndarray:
    """The run as integers, text or objects."""
    if run.dtype.kind == "O":
        is_absent = np.array([is_missing(state) for state in run])
        refuse_first(is_absent, lambda frame: f"frame {frame} has no state; cut the trajectory there")
        run = run.astype(float) if all(isinstance(state, float) for state in run) else name_array(run)
    if run.dtype.kind == "f":
        refuse_first(
            ~((np.abs(run) < 2.0**53) & (run == np.rint(run))),
            lambda frame: (
                f"one row of numbers is read as a trajectory, but frame {frame} is {run[frame]}; "
                "cluster the frames into numbered states first"
            ),
        )
    elif run.dtype.kind not in "biuUSO":
        raise InputError(f"a trajectory holds states, not values of the type {run.dtype}; number the states")
    return run.astype({"f": np.int64, "b": np.int64, "S": str}.get(run.dtype.kind, run.dtype), copy=False)
