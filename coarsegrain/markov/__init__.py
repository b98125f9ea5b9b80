"""The mathematics of Markov chains that several stages share.

A chain is given by its *links*: the transition probabilities or rates off the diagonal. The diagonal is
never read, so a coupling of 1e-14 is not lost against it, and one code serves discrete and continuous time.
"""
