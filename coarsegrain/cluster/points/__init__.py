"""Weighted points under a distance, with the operations that clustering needs."""
