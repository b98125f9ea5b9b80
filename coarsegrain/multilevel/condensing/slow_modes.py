"""The slow modes of a large map or mesh, by elimination and one correction, in three rounds.

1. Each shard eliminates most of its interior by randomised Kron reduction. The driver joins what is left,
   shrinks that further, finds the modes X of the small network that remains, and corrects them on the joined
   one.
2. The shards extend X to all nodes, and pass its residual R = K X − diag(masses) X Λ back down.
3. The shards finish the solve K̃ Z = R with the elimination's own factor. Y = X − Z is one step of
   preconditioned inverse iteration (Knyazev and Neymeyr 2003), which about squares the error of X. They send
   Yᵀ K Y, Yᵀ diag(masses) Y, and the sums of Y over cells.

Rayleigh–Ritz on Y then gives upper bounds on the rates of the full graph. The size of the correction Z tells
about how far too high they are. That estimate is taken off, so the rates that are returned may err either
way. A cell is a connected set of nodes that passed most of their mass to the same remaining node. Vectors on
nodes exist only inside the shards that are at work, so memory does not grow with the number of modes.

Elimination keeps the slow modes because a removed node follows its neighbours far faster than they change.
Where that does not hold, or the correction is large, the method raises `Unsuited`.
"""

from typing import Any

import numpy as np

from coarsegrain.linalg.algebra import indicator
from coarsegrain.linalg.blocks import states_of
from coarsegrain.linalg.cells import Cells, CellValues
from coarsegrain.linalg.kron.network import WIDTH, gram_matrices, link_matrix
from coarsegrain.linalg.pencil import Eigenpairs, Pencil, Selection
from coarsegrain.multilevel.condensing import shard
from coarsegrain.multilevel.condensing.driver import MODE_NODES, Driver, Unsuited, rayleigh_ritz
from coarsegrain.multilevel.condensing.layout import Layout, layout_of

MOST_MODES = WIDTH - 2
"""The last columns of a panel mix with the modes just beyond it, so they only guard the others."""
CELLS_PER_GROUP = 30
"""With far fewer cells the borders of groups are ragged, and more only slow the partitioner."""
LEAST_SHRINKAGE = 4
"""A graph with fewer nodes than this for each cell takes the eigen step no longer than elimination."""
MOST_SHRINKAGE = 64.0
"""A shard keeps at least one node in this many. It cannot know whether the slow modes all live on it, and
with far fewer it could lose them. With far more, the driver would do the shards' work."""
MOST_ON_BORDERS = 0.5
"""The share of nodes that may have links to other shards. Solid meshes have up to a third, and small
worlds far more. There the driver would get the whole graph, and elimination would fill it in."""
ERROR_LEFT = 0.7
"""After a correction with the relative energy g, a rate is still about this times g² too high. That estimate
is taken off. On maps and meshes the true factor lies between 0.4 and 1.5."""
COMMON_DOUBT, LEAST_DOUBT = 0.35, 1e-3
"""How far the rates may still be off. The random links cause the error that all modes have in common, which
the estimate gets right to this share. What faster modes have beyond that comes from moving the masses, and is
doubted in full. The second number covers road maps, whose small errors the estimate falls short of."""
WORST_ERROR = 0.02
"""Beyond this estimated error of a kept rate, the estimate itself is no longer to be trusted. A much lower
limit would send graphs that the method serves well to the eigensolver."""
LONGEST_WAIT = 1.5
"""The longest time to reach a remaining node, times the last kept rate. A mode can hide among the eliminated
nodes only if this is over 1. The time bounds that mode's from above, by a wide margin, since it adds up the
worst cases of three eliminations."""


def cells_for(size: int) -> int:
    """The number of cells that suits `size` groups."""
    return max(CELLS_PER_GROUP * size, MODE_NODES)


def pays(nodes: int, size: int) -> bool:
    """Whether a graph is large enough, beside its `size` groups, for elimination to save time."""
    return nodes >= LEAST_SHRINKAGE * cells_for(size)


def slow_modes(pencil: Pencil, count: int, cell_count: int, seed: int = 0) -> Eigenpairs:
    """The slowest modes of a network, on threads or on a cluster, with the same result on both.

    Args:
        pencil: A symmetric Laplacian without negative links, grounded or not. It adopts the cells on
            the way.
        count: The number of modes, at most MOST_MODES. The rest of those come as spare ones.
        cell_count: About how many cells to make. Pieces that fall off them add to the number.

    Returns:
        The vectors are `CellValues`: averages of modes that have vᵀ diag(weights) v = 1 on the nodes.

    Raises:
        Unsuited: If the graph has no small borders, or its slow modes are not far slower than its single
            nodes.
    """
    layout, masses = layout_of(pencil.matrix), pencil.weights
    if layout.on_borders > MOST_ON_BORDERS:
        raise Unsuited("its links are not local")
    ratio = np.clip(len(masses) / (1.5 * max(cell_count, MODE_NODES)), 1, MOST_SHRINKAGE)
    own: list[Any] = [
        (int(first), masses[rows], None if pencil.ground is None else pencil.ground[rows])
        for first, rows in zip(layout.cuts, layout.shards, strict=False)
    ]
    shards, sent = states_of(pencil.matrix, layout.shards, shard.eliminate, own, layout.places, ratio, seed)
    del own
    driver = Driver(sent, cell_count, seed)
    del sent
    if driver.wait * driver.rates[count - 1] > LONGEST_WAIT:
        raise Unsuited("too many of its parts are nearly as slow as its slowest modes")

    values = driver.split(driver.values)
    sent = shards.map(shard.residual_left, [(each,) for each in values], driver.rates, driver.unit)
    corrections, gains = driver.corrections(sent)
    errors = ERROR_LEFT * gains**2
    if not errors[:count].max() <= WORST_ERROR:
        raise Unsuited(f"its rates would have been off by over {WORST_ERROR:.0%}")

    own = list(zip(values, driver.split(corrections), driver.split(driver.seeds), strict=True))
    sent = shards.map(shard.summarise, own, driver.rates, driver.unit)
    del shards, own
    cells = _joined_cells(sent, layout, driver, masses)
    pencil.adopt_cells(cells)
    border_energy = gram_matrices(driver.border, driver.values - corrections, driver.unit)[0]
    rates, averages, trivial = _ritz_pairs(sent, border_energy, cells, pencil.ground, driver.rates)
    rates /= 1 + np.minimum(errors, WORST_ERROR)
    order = np.argsort(rates, kind="stable")
    kept, spare, error = (
        order[:count],
        order[count:MOST_MODES],
        float(errors[:count].max() - (1 - COMMON_DOUBT) * errors.min()) + LEAST_DOUBT,
    )
    vectors: list[Any] = [CellValues(cells, averages[:, each]) for each in (kept, spare)]
    return Eigenpairs(
        pencil.eigenvalues(rates[kept]),
        vectors[0],
        rates[kept],
        Selection(count, widen=False, optional=True, spare=len(spare), tolerance=5e-5),
        trivial,
        {"solver": "elimination", "accuracy": error, "cells": len(cells.masses)},
        error=error,
        spare_rates=rates[spare],
        spare_vectors=vectors[1],
    )


def _joined_cells(
    summaries: list[shard.Summary], layout: Layout, driver: Driver, masses: np.ndarray
) -> Cells:
    firsts = np.cumsum([0, *(len(each.sums) for each in summaries)]).tolist()
    labels, links = np.empty(len(layout.order), np.int32), []
    for summary, rows, first in zip(summaries, layout.shards, firsts, strict=False):
        labels[rows] = summary.cells + first
        links.append((summary.links.tails + first, summary.links.heads + first, summary.links.weights))
    of_left, border = labels[layout.order[driver.places]], driver.border
    links.append((of_left[border.tails], of_left[border.heads], border.weights))
    tails, heads, weights = map(np.concatenate, zip(*links, strict=True))
    return Cells(labels, link_matrix(tails, heads, weights, firsts[-1]), np.bincount(labels, masses))


def _ritz_pairs(
    summaries: list[shard.Summary],
    border_energy: np.ndarray,
    cells: Cells,
    ground: np.ndarray | None,
    rough_rates: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, int]:
    """The Ritz values (WIDTH,), the Ritz vectors' averages (c, WIDTH), and the number of zero modes."""
    energy = border_energy + sum(each.energy for each in summaries)
    mass = sum(each.mass for each in summaries)
    sums = np.vstack([each.sums for each in summaries])

    # Take out the zero modes: the mean on each component that has no link to ground.
    parts = cells.components
    floating = np.ones(parts.max() + 1, bool)
    if ground is not None:
        floating = np.bincount(parts, np.bincount(cells.labels, ground)) == 0
    totals = indicator(parts).T @ sums
    means = totals * (floating / np.bincount(parts, cells.masses))[:, None]
    rates, mixing = rayleigh_ritz(energy, mass - totals.T @ means, rough_rates)
    return rates, (sums / cells.masses[:, None] - means[parts]) @ mixing, int(floating.sum())
