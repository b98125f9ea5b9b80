"""The mathematics of Markov chains that several stages share.

A chain is given by its *links*: the transition probabilities or rates off the diagonal. The diagonal is
never read, so a coupling of 1e-14 is not lost against it, and one code serves discrete and continuous time.

In the order of a run:

- The chain: `counting` and `ends` from trajectories, `stationary` and `balance` for its masses, `terminal`
for
  its traps, and `chain` for products and solves.
- Its groups: `metastable`, with `transit`, `journey` and `sharing`; or `lumpability` for exact ones.
- The experiments, which `lumping` holds: `chapman_kolmogorov` from equilibrium, and `question` from the
start.
  They follow the chain through `propagation` and `evolution`.
- The small chain's rates: `fit/`.
- The report: `findings` and `comparison`, and for trajectories `observed`, `validation` and `intervals`.
"""
