"""Clustering of weighted points.

The problem is always the same. Given n points xᵢ with weights wᵢ, and a distance d, find m groups with
centres zₖ that minimise the *distortion* Σᵢ wᵢ d(xᵢ, z), where z is the centre of the point's own group. A
group's *mass* is the sum of its weights, and its *spread* is its part of the distortion. A *sweep* is one
pass over the points, in which each may move to a better group.

| Module | Method |
|---|---|
| `kmeans` | k-means, started by splitting groups along their principal axes |
| `annealing`, `natural_size` | Deterministic annealing, and where to stop it |
| `splitting` | The splits and mergers that those two share |
| `optimal` | The exact optimum for points on a line |
| `vector_by_vector` | Cutting each coordinate alone, and intersecting the cuts |
| `ward` | Ward's merging, within classes that must stay apart |
| `divergence` | What these methods ask of a distance |
| `points/` | The points themselves: one class for each way of storing them |
| `agreement` | How far groups agree with known classes |
"""
