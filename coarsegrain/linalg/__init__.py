"""Sparse linear algebra, on arrays and on a `Pencil`. Start with `blocks` and `pencil`.

A matrix is *local* if it lies in this process, and *sharded* if its blocks of rows lie on a cluster's
workers. A *kernel* is a function that numba compiles.

| Modules | Job |
|---|---|
| `blocks`, `algebra`, `building`, `symmetry` | Matrices that may be local or sharded |
| `pencil`, `teleportation` | The eigenproblem that every structure states |
| `bfs`, `outline`, `components`, `closed_classes` | Graph search |
| `neighbours` | The nearest neighbours of points |
| `factor/`, `potentials` | Solving with a Laplacian |
| `kron/`, `cells` | A small network that stands in for a large one |
| `heat` | Diffusion on a network, over all its modes |
| `eigen/`, `arnoldi`, `orthogonal` | Eigenpairs, and the Krylov spaces that give them |
| `projectors`, `bounds`, `stability` | What a projection keeps of a spectrum |
| `chunks`, `simd`, `spmm` | Building blocks for fast kernels |
"""
