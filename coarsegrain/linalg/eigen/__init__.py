"""A few eigenpairs of a `Pencil`, K v = μ diag(w) v. Other packages call `modes.find_modes`.

Read the modules in this order:

| Module | Job |
|---|---|
| `modes` | The whole step |
| `strong_components`, `ranking` | Cut the matrix into pieces, and pick the wanted modes among theirs |
| `problem` | What a method is asked about one piece, and what it answers |
| `choice` | Which method runs, and why |
| `dense`, `shift_invert`, `lobpcg`, `krylov` | The four methods |
| `balancing`, `both_ends`, `discs`, `slow_rates` | Drift; modes near −1; modes that oscillate; tiny rates |
| `inverses`, `krylov_schur`, `lobpcg_iteration`, `chebyshev`, `multigrid` | What the methods are built from |
| `vectors`, `completion` | Extend the vectors to every node, check them and scale them |
"""
