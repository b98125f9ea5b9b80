"""Condensing a large graph, shard by shard, to a few thousand connected cells and its slow modes on them."""
