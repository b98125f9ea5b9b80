"""Sets of a matrix's rows that are worked on in several rounds, on threads or on a cluster.

In the first round a function turns each set of rows into a *state*, which stays where it was made, and a
*message* for the caller. Later rounds map functions over the states. A function must not change its state:
a cluster that loses one makes it again from the rows, and may run any round twice.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from coarsegrain._util.threads import parallel_map
from coarsegrain.linalg.blocks import Matrix, is_local


class States(Protocol):
    def map(self, function: Callable[..., Any], own: Sequence[tuple[Any, ...]], *shared: Any) -> list[Any]:
        """`function(state, *own[i], *shared)` for each state i, in order."""


@dataclass(frozen=True, eq=False)
class _LocalStates:
    states: Sequence[Any]

    def map(self, function: Callable[..., Any], own: Sequence[tuple[Any, ...]], *shared: Any) -> list[Any]:
        return parallel_map(lambda at: function(self.states[at], *own[at], *shared), range(len(own)))


def states_of(
    matrix: Matrix,
    rows: Sequence[np.ndarray],
    function: Callable[..., tuple[Any, Any]],
    own: Sequence[tuple[Any, ...]],
    *shared: Any,
) -> tuple[States, list[Any]]:
    """The first round: `state, message = function(matrix[rows[i]], *own[i], *shared)` for each set i.

    No row may be in two sets. Returns the states, and the messages in order.
    """
    if not is_local(matrix):
        return matrix.states_of(rows, function, own, *shared)
    found = parallel_map(lambda at: function(matrix[rows[at]], *own[at], *shared), range(len(rows)))
    return _LocalStates([state for state, _ in found]), [message for _, message in found]
