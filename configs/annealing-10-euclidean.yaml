# Figure 3 of "On reduction of graphs and Markov chain models": a graph of 10 nodes in four planted
# groups, reduced to 4, 3 and 2 under squared Euclidean distance.
load: data/supernodes-10.txt
geometry: {method: rows, distance: euclidean, links: out, normalize: false, weights: uniform}
partition: annealing
size: [4, 3, 2]
evaluate: [distortion, {method: agreement, labels: data/supernodes-10-groups.csv}]
