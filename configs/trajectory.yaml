# From a discrete trajectory to four checked macrostates; docs/chains.md walks through it.
# Data: 40,000 frames, 5 steps apart, of the walk tests.chains.four_wells(10, barrier=3, tilt=0.4).
load: {path: data/four-wells.txt.gz, lag: 5}
structure: {method: stochastic, symmetrize: true, time_step: 0.2, time_unit: ns}
size: 4
evaluate: [kinetics, eigenvalues, structure]
