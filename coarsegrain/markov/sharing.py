"""Grouping the closed classes of a chain by where they are reached from, if there are too many to keep apart.

Two closed classes that are reached from the same states tell the same about a walk's past, so joining them
loses least. They could be compared by the chance of ending in each, from every state. But there may be
thousands, and each would cost a solve. A few random combinations of those chances keep the distances between
them instead (a random projection; Johnson and Lindenstrauss 1984), and k-means groups the result.
"""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from coarsegrain.linalg.algebra import indicator, laplacian, of_groups, scaled
from coarsegrain.linalg.closed_classes import off_diagonal
from coarsegrain.markov.chain import Chain
from coarsegrain.markov.modes import clustered, merged_within

SKETCH = 16
"""The random combinations. Each costs two solves, and with few, unlike ends seem alike by chance."""
LOOK_BACK = 0.25
"""How far back a walk is traced from its end, as a share of the mean time to absorption. Near 0 only
ends with the same last state are alike, and near 1 all are."""


def shared_by_origin(
    chain: Chain, units: np.ndarray, classes: np.ndarray, size: int, seed: int
) -> np.ndarray:
    """Group sets of recurrent states, the *units*, without dividing any.

    Two units are alike if a walk that is traced back from either, and then run forward again, has the same
    fate. A random value for each unit sketches those fates.

    Args:
        chain: A chain with transient states, and r recurrent ones.
        units: (r,) the unit of each recurrent state, numbered from 0.
        classes: (r,) integers, constant on each unit. No group holds two.
        size: The most groups.
        seed: For the sketch and for k-means.

    Returns:
        (r,) the group of each recurrent state.
    """
    transient = chain.transient
    masses = np.bincount(units, chain.weights[~transient])
    values = np.zeros((chain.size, SKETCH))
    values[~transient] = np.random.default_rng(seed).standard_normal((len(masses), SKETCH))[units]
    values[~transient] /= np.sqrt(np.maximum(masses, 1e-3 * masses.mean()))[units, None]
    incoming = sp.csr_array(-off_diagonal(chain.stiffness).T)
    backwards = Chain(replace(chain.pencil, matrix=laplacian(incoming)))
    rate = 1 / (LOOK_BACK * chain.weights[transient].sum())
    origins = backwards.solver(~transient, rate)(rate * chain.on_entry(chain.transient_solver, values))
    arrivals = indicator(units).T @ scaled(incoming[~transient], np.ones(len(units)), 1.0 * transient)
    points = arrivals @ origins / np.maximum(arrivals.sum(axis=1), 1e-300)[:, None]

    labels = clustered(points, masses, size, seed)
    return merged_within(labels, points, masses, of_groups(classes, units), size)[units]
