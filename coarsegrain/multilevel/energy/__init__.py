"""Energy merging: groups that keep a few eigenvalues of a Laplacian or a reversible chain.

The reduced matrix can only represent vectors that are constant on each group. Making a mode so raises its
energy vᵀ K v, and with it the eigenvalue. This method merges greedily, always where that energy rises least.
The objective and the method are this package's own. `level` defines the objective, and says why it bounds the
shifts of the eigenvalues.

| Module | Step |
|---|---|
| `start` | Scale the graph and its modes |
| `rounds` | Merge many pairs at once, by estimated costs, while the graph is large |
| `exact` | Merge one pair at a time, by exact costs, once it is small |
| `polish` | Move single nodes between the groups |
| `hierarchy` | Run those steps, and keep the merges for other sizes |
| `balance`, `sizes` | Hold the groups to a cap on their nodes |
"""
