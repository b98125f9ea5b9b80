"""Sparse linear algebra, on arrays and on a `Pencil`. Start with `blocks` and `pencil`.

| Modules | Job |
|---|---|
| `blocks`, `algebra`, `building`, `symmetry` | Matrices that may be local or sharded |
| `pencil`, `teleportation` | The eigenproblem that every structure states |
| `bfs`, `components`, `closed_classes` | Graph search |
| `factor/`, `potentials` | Solving with a Laplacian |
| `eigen/`, `arnoldi`, `orthogonal` | Eigenpairs, and the Krylov spaces that give them |
| `projectors`, `bounds`, `stability` | What a projection keeps of a spectrum |
| `chunks`, `simd`, `spmm` | Building blocks for fast kernels |
"""
