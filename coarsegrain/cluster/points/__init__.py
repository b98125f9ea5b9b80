"""Weighted points under a distance, with the operations that clustering needs.

k-means and annealing never look at coordinates. They ask a `PointSet` (in `base`) for centres, for the axis
along which each group would split, for the cost of merging two groups, and to move points to better groups.
`PointSet` itself works for any distance. Its subclasses answer the same questions faster:

| Class | Points | Distance |
|---|---|---|
| `dense.DensePointSet` | A dense array of a few columns | Squared Euclidean |
| `wide.WidePointSet` | A dense array of many columns | Squared Euclidean |
| `sparse.SparsePointSet` | Sparse rows, local or sharded | Squared Euclidean or Kullback–Leibler |
| `lagged.LaggedPointSet` | The rows of a matrix power that is never formed | Any Bregman divergence |

Start from `canonical.distinct_points`, or from `choice.point_set_of` to keep the points as they are.
"""
