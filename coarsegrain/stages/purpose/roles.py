"""The purpose of directed graphs, such as citations, links between pages and food webs."""

from coarsegrain.core.stages import Purpose


class Roles(Purpose):
    """Groups of nodes that link to, and are linked from, the same nodes. They need not link to each other."""

    name = "roles"
    use = "seeing which kinds of node there are, and which kind links to which"
    prefers = {
        "structure": ["adjacency"],
        "geometry": ["rows"],
        "partition": ["annealing"],
        "projector": ["mean"],
    }
    experiments = ["lumpability", "distortion"]
