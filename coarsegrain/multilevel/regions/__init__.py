"""Connected, compact groups: a multilevel search for a low cut, even volumes and flat slow modes.

The search is of the Louvain kind: nodes join neighbouring clusters, the clusters are contracted, and single
nodes move on the way back. It differs in meeting a given number of groups, and in its objective.

| Module | Step |
|---|---|
| `level` | The objective, and a contracted graph |
| `embedding` | How much each mode counts in the objective |
| `merging`, `refinement` | The way down to the size, and the moves on the way back |
| `cycle` | Those two together |
| `start` | `regions`, which other packages call: parts, classes and nested sizes |
| `on_cells`, `sharded` | The same for a graph that is already contracted, or that lies on a cluster |
"""
