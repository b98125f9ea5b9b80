"""Values that stay on the workers between the rounds of an algorithm.

Each bundle of states is the result of a task, and so is each round on it. If its worker dies, Dask runs the
tasks that led to it again. The functions are deterministic, so the run ends with the same bits.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from dask.sizeof import sizeof
from distributed import Future

from coarsegrain.plugin import blocks as seam
from coarsegrain.plugin import using_threads
from coarsegrain_dask.cluster import Cluster
from coarsegrain_dask.parcel import Parcel
from coarsegrain_dask.worker import Work


@dataclass(frozen=True)
class Bundle:
    states: list[Any]
    messages: list[Any]


@dataclass(frozen=True)
class DaskStates:
    cluster: Cluster
    held: list[Future]
    """A `Bundle` each."""
    bundles: list[slice]
    """The numbers of the states in each."""

    def messages(self) -> list[Any]:
        return self._joined([self.cluster.submit(_messages, each) for each in self.held])

    def map(self, function: Callable[..., Any], own: Sequence[tuple[Any, ...]], *shared: Any) -> list[Any]:
        # The scheduler sends each task to its bundle, which is by far its largest input.
        tasks = [
            self.cluster.submit(_round, held, Parcel(((function, shared), own[bundle])))
            for held, bundle in zip(self.held, self.bundles, strict=True)
        ]
        return self._joined(tasks)

    def _joined(self, tasks: list[Future]) -> list[Any]:
        return [each for parcel in self.cluster.gather(tasks) for each in parcel.open(alignment=8)]


def begin(work: Work, block: sp.csr_array, heights: np.ndarray, own: Parcel) -> Bundle:
    """The first round, on a block that holds the sets' rows one set after the other."""
    (function, shared), found = work, []
    with using_threads(1):
        for end, height, arguments in zip(np.cumsum(heights), heights, own.open(), strict=True):
            found.append(function(seam.row_block(block, slice(end - height, end)), *arguments, *shared))
    return Bundle([state for state, _ in found], [message for _, message in found])


def _messages(bundle: Bundle) -> Parcel:
    return Parcel(bundle.messages)


def _round(bundle: Bundle, request: Parcel) -> Parcel:
    (function, shared), own = request.open()
    with using_threads(1):
        pairs = zip(bundle.states, own, strict=True)
        return Parcel([function(state, *arguments, *shared) for state, arguments in pairs])


@sizeof.register(Bundle)
def _bytes_of_bundle(bundle: Bundle) -> int:
    return sum(map(sizeof, bundle.states + bundle.messages))
