"""The mathematics of Markov chains that several stages share.

A chain is given by its *links*: the transition probabilities or rates off the diagonal. The diagonal is never
read, so a coupling of 1e-14 is not lost against it, and one code serves discrete and continuous time.

P is a transition matrix and Q a rate matrix, and A = I − P or −Q is the chain's *Laplacian*. A state's *mass*
is its stationary probability, and the *flux* along a link is the mass at its start times its rate. A *mode*
is an eigenvector, and a slow one takes long to decay. The *small chain* is the one between the groups.

In the order of a run:

| Step | Modules |
|---|---|
| Recognise a chain in a matrix | `row_sums` |
| Count one from trajectories | `counting`, `ends`, `lags` |
| Find its masses, and where its walks end | `stationary`, `balance`, `terminal` |
| Multiply and solve with it | `chain`, `passage`, `modes` |
| Form groups | `metastable`, with `transit`, `journey` and `sharing`; `lumpability` for exact ones |
| Soften them | `memberships` |
| Run the experiments, which `lumping` holds | `chapman_kolmogorov`, `question` |
| Follow a chain through time, for those | `propagation`, `evolution`, `krylov`, `powers` |
| Choose the small chain's rates | `fit/`, `hummer_szabo` |
| Report on it | `findings`, `comparison`, `kl_rate`, `limits` |
| Compare it with the trajectories | `observed`, `validation`, `intervals` |
"""
