"""The nearest neighbours of points under Euclidean distance.

A k-d tree suits points that fill few dimensions. In many it visits nearly every point for each query, and
comparing all pairs is quadratic too. `nearest` is an approximate search whose time is linear, by an inverted
file (Sivic and Zisserman 2003):

1. Cut the points into small *cells*, by splitting each set between its two means.
2. Find the cells that are nearest to each cell, by the same search on the cells' means.
3. Compare a cell's points with those of its near cells, in one matrix product.

With few points every cell is near every other, and the search is exact.
"""

from typing import Any

import numpy as np

from coarsegrain._util.jit import kernel
from coarsegrain.linalg.chunks import each

_MOST_IN_TREE = 1500
"""A k-d tree is the faster search up to about this many points. Beyond it, its time for each keeps growing
if the points fill more than a few dimensions."""
_LARGEST_CELL = 64
"""Far smaller cells starve the matrix product. In far larger ones the mean says little of the points."""
_NEAR_CELLS = 24
"""The cells that each is compared with. The time grows in proportion; far fewer miss many neighbours."""
_MOST_UNEVEN = 32
"""A split whose smaller side has less than one in this many points is made in the middle instead. Otherwise
outliers could be shed one by one, in quadratic time. Near 2, splits would cut through clusters."""
_CELLS_PER_TASK = 16
"""The cells in one call on a thread. Far more would leave a small input to one thread, and far fewer add
calls."""
_LLOYD_STEPS = 2
"""For the two means of a split. With none, a split would cut through clusters; more barely move it."""
_NEAR_ZERO = 1e-290
"""Its neighbours in floating point are normal numbers, and its square is lost in any distance."""


def search_tree(points: np.ndarray) -> Any:
    """SciPy's k-d tree of the points (n, d), safe in a process that flushes subnormal numbers to zero.

    Among tied coordinates, SciPy splits at the next larger number. After 0 that is a subnormal one, so under
    `torch.set_flush_denormal(True)` the split does nothing, and the recursion overflows the stack.
    """
    from scipy.spatial import KDTree  # slow to import

    points = np.asarray(points, float)
    return KDTree(np.where(np.abs(points) < _NEAR_ZERO, _NEAR_ZERO, points))


def roughly_nearest(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """What `nearest` returns, by whichever search is faster. A tree's neighbours are at most twice too far.

    Args:
        points: (n, d) real.
        count: How many to find, from 2 to n. The point itself counts.

    Returns:
        (n, count) indices and (n, count) distances, nearest first.
    """
    if len(points) > _MOST_IN_TREE:
        return nearest(points.astype(float, copy=False), count)
    distances, indices = search_tree(points).query(points, count, eps=1.0)
    return indices, distances


def nearest(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Near neighbours of each point.

    Args:
        points: (n, d) float64.
        count: How many to find, at most n. The point itself counts.

    Returns:
        (n, count) indices and (n, count) distances, nearest first. If a point's near cells hold too few
        points, it is itself listed again at an infinite distance.
    """
    indices = np.repeat(np.arange(len(points))[:, None], count, axis=1)
    squares = np.full(indices.shape, np.inf)
    cells = neighbourhoods(points)

    def search(chosen: slice) -> None:
        for members, pool in cells[chosen]:
            # ‖a − b‖² = ‖a‖² − 2 a·b + ‖b‖², about an origin in the cell so that little cancels.
            own, others = points[members], points[pool]
            others -= points[members[0]]
            own -= points[members[0]]
            _keep_nearest(own, others, own @ others.T, members, pool, indices, squares)

    each(search, len(cells), _CELLS_PER_TASK)
    return indices, np.sqrt(np.maximum(squares, 0))


def neighbourhoods(points: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each cell of the points (n, d) in float64, the indices of its own and of all that are near it.

    The near ones include its own, and those of nearer cells come first.
    """
    order, starts = _cells(np.array(points, order="C"))
    cells = np.split(order, starts[1:])
    if len(cells) == 1:
        return [(order, order)]
    means = np.add.reduceat(points[order], starts) / np.diff(np.r_[starts, len(order)])[:, None]
    near, _ = nearest(means, min(_NEAR_CELLS, len(cells)))
    return [
        (members, np.concatenate([cells[other] for other in dict.fromkeys([cell, *near[cell].tolist()])]))
        for cell, members in enumerate(cells)
    ]


@kernel(fastmath={"reassoc", "contract"})
def _cells(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An order of the points that puts each cell's together, and where each cell starts in it.

    The points are moved into that order too, so that each split reads consecutive memory.
    """
    count, width = points.shape
    order, is_start = np.arange(count), np.zeros(count, np.bool_)
    sides, means = np.zeros(count, np.int64), np.empty((2, width))
    pending = [(0, count)]
    while pending:
        low, high = pending.pop()
        if high - low <= _LARGEST_CELL:
            is_start[low] = True
            continue
        for j in range(width):
            means[0, j], means[1, j] = points[low, j], points[high - 1, j]
        for _ in range(_LLOYD_STEPS + 1):
            _lloyd_step(points, low, high, means, sides)

        middle = low
        for place in range(low, high):
            if sides[place] == 0:
                order[middle], order[place] = order[place], order[middle]
                for j in range(width):
                    points[middle, j], points[place, j] = points[place, j], points[middle, j]
                middle += 1
        if min(middle - low, high - middle) * _MOST_UNEVEN < high - low:
            middle = (low + high) // 2
        pending.append((low, middle))
        pending.append((middle, high))
    return order, np.flatnonzero(is_start)


@kernel(fastmath={"reassoc", "contract"})
def _lloyd_step(points: np.ndarray, low: int, high: int, means: np.ndarray, sides: np.ndarray) -> None:
    """Give `points[low:high]` the `sides` of the nearer of two `means`, and update the means."""
    width = points.shape[1]
    sums, counts = np.zeros((2, width)), np.zeros(2)
    for place in range(low, high):
        point, lead = points[place], 0.0
        for j in range(width):
            lead += (2 * point[j] - means[0, j] - means[1, j]) * (means[1, j] - means[0, j])
        side = 1 if lead > 0 else 0
        sides[place] = side
        counts[side] += 1
        for j in range(width):
            sums[side, j] += point[j]
    for side in range(2):
        if counts[side]:
            for j in range(width):
                means[side, j] = sums[side, j] / counts[side]


@kernel(fastmath={"reassoc", "contract"})
def _keep_nearest(
    own: np.ndarray,
    others: np.ndarray,
    products: np.ndarray,
    members: np.ndarray,
    pool: np.ndarray,
    indices: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Insert the `pool` into the sorted lists of the `members`, from their points and inner products."""
    lengths, last = np.zeros(len(pool)), indices.shape[1] - 1
    for column in range(len(pool)):
        for j in range(own.shape[1]):
            lengths[column] += others[column, j] ** 2
    for row in range(len(members)):
        kept, found, length = squares[members[row]], indices[members[row]], 0.0
        for j in range(own.shape[1]):
            length += own[row, j] ** 2
        for column in range(len(pool)):
            square = length + lengths[column] - 2 * products[row, column]
            if square < kept[last]:
                place = last
                while place > 0 and kept[place - 1] > square:
                    kept[place], found[place] = kept[place - 1], found[place - 1]
                    place -= 1
                kept[place], found[place] = square, pool[column]
