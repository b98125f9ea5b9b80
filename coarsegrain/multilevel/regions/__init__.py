"""Connected, compact groups: a multilevel search for a low cut, even volumes and flat slow modes.

The *cut* is the weight of the links between groups, and a group's *volume* is the sum of its degrees. A mode
is *flat* if it varies little within each group. The search is of the Louvain kind (Blondel et al. 2008):
nodes join neighbouring clusters, the clusters are contracted, and single nodes move on the way back. It
differs in meeting a given number of groups, and in its objective.

| Module | Step |
|---|---|
| `level` | The objective, and a contracted graph |
| `embedding` | How much each mode counts in the objective |
| `merging`, `refinement` | The way down to the size, and the moves on the way back |
| `cycle` | Those two together |
| `start` | `regions`, which other packages call: parts, classes and nested sizes |
| `on_cells`, `sharded` | The same for a graph that is already contracted, or that lies on a cluster |
"""
