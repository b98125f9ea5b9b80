"""The purpose of a network of contacts."""

from coarsegrain.core import features
from coarsegrain.core.stages import Purpose


class Spreading(Purpose):
    """Groups of nodes that an outbreak treats alike, and the contacts between those groups.

    Entry (a, b) of the result is the weight of the links from one member of a into all of b. The contacts may
    be directed and weighted.
    """

    name = "spreading"
    use = "predicting the course of an infection, or of a rumour, that spreads along the links"
    needs = {features.NON_NEGATIVE, features.NETWORK}
    prefers = {
        "structure": ["adjacency"],
        "geometry": ["outbreaks"],
        "partition": [{"method": "kmeans", "sweeps": 8}],
        "projector": ["mean"],
        "reduce": ["galerkin"],
    }
    experiments = ["outbreaks"]
