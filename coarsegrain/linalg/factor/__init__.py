"""A sparse factorisation of Laplacians that never subtracts.

It solves K x = b where K is a graph's Laplacian or a chain's generator, with some nodes held at 0 or with a
diagonal added. An ordinary LU factorisation forms each pivot as a difference, and so loses the slow rates of
a matrix whose weights span many decades. This one keeps them.

| Module | Step |
|---|---|
| `minimum_degree` | Order the nodes so that the factor stays sparse |
| `ordering` | Find the factor's pattern, and whether it is affordable |
| `elimination` | Compute the factor's entries, and solve with them |
| `laplacian` | `factorise` and `Factor`, which other packages call |
"""
