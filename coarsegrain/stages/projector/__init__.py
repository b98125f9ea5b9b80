"""Partition -> Projector: the semi-projectors L and R."""
