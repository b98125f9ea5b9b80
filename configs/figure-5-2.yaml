# Figure 5.2 of "Shrinking matrices while preserving their eigenpairs": how far the two largest eigenvalues
# of random 500 x 500 matrices move under the three one-dimensional partitioners. 720 runs.
# docs/methods/scg.md shows how to average the table.
structure: adjacency
geometry: {method: eigen, ranks: [1, 2]}
sweep:
  load.path: [data/uniform.random, data/barabasi-albert-1.random, data/barabasi-albert-3.random]
  partition.method: [optimal, intervals-kmeans, intervals]
  partition.groups: [3, 5, 10, 20]
  load.key: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20]
