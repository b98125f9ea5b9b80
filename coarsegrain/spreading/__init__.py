"""Outbreaks on a network of contacts: which nodes they treat alike, and how they run."""
