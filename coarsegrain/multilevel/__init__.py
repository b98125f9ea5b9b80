"""Multilevel partitioning of graphs.

Moving one node at a time cannot change the large-scale shape of a partition. A multilevel method therefore
merges nodes into groups, *contracts* each group to one node, and repeats. Each graph in that sequence is a
*level*. On the way back, nodes move between groups on every level, so a move on a coarse level carries a
whole region at the price of one node.

`regions/` and `energy/` both work so, and lower different objectives. They share `contraction`, and
`balancing` and `quotas` hold a partition to a cap and to a number of groups for each part.
"""
