"""What components need from one another. One validator reads these before any work."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Feature:
    """Something that the component of `stage` may provide. `meaning` completes "X needs ..."."""

    stage: str
    meaning: str


NON_NEGATIVE = Feature("load", "non-negative real weights")
LAPLACIAN_WEIGHTS = Feature("load", "non-negative real weights, or a Laplacian matrix")
NETWORK = Feature("load", "a network rather than a Markov chain")
UNDIRECTED = Feature("load", "links without a direction")
NODE_FEATURES = Feature("load", "features of the nodes, from `load.features`")

DIFFUSION = Feature("structure", "a Laplacian or a Markov chain")
CHAIN = Feature("structure", "a Markov chain")
LAPLACIAN = Feature("structure", "a Laplacian")
WEIGHTS = Feature("structure", "the matrix of weights itself")

# Provided by the built system, because only the data can tell.
SELF_ADJOINT = Feature("system", "an undirected graph or a reversible chain")
GRAPH_OR_CHAIN = Feature("system", "an undirected graph or a Markov chain")

COORDINATES = Feature("geometry", "dense coordinates")
DISTRIBUTIONS = Feature("geometry", "non-negative points")
PROPAGATED = Feature("geometry", "propagated features")
EIGENPAIRS = Feature("geometry", "eigenpairs")
SLOW_MODES = Feature("geometry", "the leading eigenpairs")
UNDIRECTED_MODES = Feature("geometry", "the slow modes of a directed graph without its directions")
GROUP_TOTALS = Feature("geometry", "each node's totals into the groups")

REGIONS = Feature("partition", "connected groups")
SOFT_GROUPS = Feature("partition", "soft memberships")

HARD_GROUPS = Feature("projector", "hard groups (L R* = I)")
STRUCTURE_KEPT = Feature("projector", "a projector that keeps the structure")

FITTED_WEIGHTS = Feature("reduce", "fitted weights")
