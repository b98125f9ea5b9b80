"""Geometry -> Partition: which nodes go together."""
