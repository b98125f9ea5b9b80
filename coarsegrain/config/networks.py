"""Whether a matrix that could be read as a network is modelled as one."""

from coarsegrain.config.model import Config
from coarsegrain.core import features
from coarsegrain.core.data import Graph
from coarsegrain.io.grounding import as_negated_laplacian, as_network, is_stiffness


def as_modelled(config: Config, graph: Graph) -> Graph:
    """The input as a network, if it is one and the config does not ask for the matrix itself."""
    asks_for_network = config.purpose is not None and features.NETWORK in config.purpose.needed()
    if graph.kind == "rates":
        return as_negated_laplacian(graph) if asks_for_network and not config.load.kind else graph
    if graph.kind not in ("graph", "matrix") or _asks_for_the_matrix(config):
        return graph
    return as_network(graph, any_signs=bool(config.load.weights) or graph.source.get("weights") == "lengths")


def keeps_the_slow_end(config: Config, graph: Graph) -> bool:
    """Whether a general matrix's smallest eigenvalues come first, where by default its largest do."""
    return graph.kind == "matrix" and not _asks_for_the_matrix(config) and is_stiffness(graph)


def _asks_for_the_matrix(config: Config) -> bool:
    if config.load.kind == "matrix":
        return True
    if config.structure:
        return features.LAPLACIAN not in config.structure.provided()
    if config.purpose and features.NETWORK in config.purpose.needed():
        return False
    return config.geometry is not None and features.SLOW_MODES not in config.geometry.provided()
