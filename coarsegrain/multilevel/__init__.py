"""Multilevel coarsening of graphs: matching, contraction and refinement."""
