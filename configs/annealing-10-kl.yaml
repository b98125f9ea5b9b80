# Figure 4 of "On reduction of graphs and Markov chain models": a Markov chain of 10 states in four planted
# groups, reduced to 4, 3 and 2 under the KL divergence.
load: data/supernodes-10.txt
structure: stochastic
geometry: {method: rows, distance: kl, weights: stationary}
partition: annealing
size: [4, 3, 2]
evaluate: [distortion, {method: agreement, labels: data/supernodes-10-groups.csv}]
