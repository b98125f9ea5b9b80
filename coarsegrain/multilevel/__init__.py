"""Multilevel partitioning of graphs.

Moving one node at a time cannot change the large-scale shape of a partition. A multilevel method therefore
merges nodes into groups, *contracts* each group to one node, and repeats. Each graph in that sequence is a
*level*. On the way back, nodes move between groups on every level, so a move on a coarse level carries a
whole region at the price of one node (Karypis and Kumar 1998, "A fast and high quality multilevel scheme for
partitioning irregular graphs").

| Module | Job |
|---|---|
| `regions/` | Connected groups with a low cut, on which the slow modes vary little |
| `energy/` | Groups that move a few eigenvalues least |
| `condensing/` | The slow modes of a large mesh, and a first contraction, both by elimination |
| `contraction` | The graph of a partition's groups |
| `balancing`, `quotas` | Hold groups to a cap on their nodes, and each part to its number of groups |
| `locality` | Tell a map or a mesh from a small world |
"""
