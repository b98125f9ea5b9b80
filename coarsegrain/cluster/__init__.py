"""Clustering of weighted points: k-means, annealing and the optimal split of a line."""
