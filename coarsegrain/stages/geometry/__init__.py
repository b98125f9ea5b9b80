"""System -> Geometry: the nodes as weighted points under a distance."""
