"""Condensing a large graph, shard by shard, to a few thousand connected cells and its slow modes on them.

An eigensolver on the full graph takes most of a run, and its vectors are then only averaged over groups. So
most nodes are first eliminated (`linalg/kron/`), and the modes are found on the network that is left. This is
a form of substructuring, or domain decomposition. A *shard* is a compact part of the graph, on which one
thread or worker works alone. The *driver* is the main process, which joins what the shards send.

| Module | Job |
|---|---|
| `slow_modes` | The method, and the function that other packages call. Start here |
| `layout` | Cut the graph into shards |
| `shard`, `driver` | The two sides of each round |
| `links` | Form the cells, and sum the links between them |
"""
