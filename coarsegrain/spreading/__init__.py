"""Outbreaks on a network of contacts: which nodes they treat alike, and how they run.

`outbreak` is the SIR model. `profiles` places the nodes for clustering, and `comparison` tests the groups.
"""
