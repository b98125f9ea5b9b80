"""Randomised Kron reduction: a small network that responds like a large one, and the factor between them.

Kron reduction is Gaussian elimination of some of a network's nodes. The matrix that remains, the Schur
complement, is again a Laplacian, and has the same effective resistances between the nodes that are left
(Dörfler and Bullo 2013, "Kron reduction of graphs with applications to electrical networks"). It is also
nearly dense, so here its links are sampled.

| Module | Job |
|---|---|
| `reduction` | The method, and `reduced`, which other packages call |
| `star`, `rows` | The links that replace one node, and the changing graph that receives them |
| `factor` | The record of the steps, which carries loads down to the small network and potentials back |
| `network` | The list of links, and its products with vectors |
"""
