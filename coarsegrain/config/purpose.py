"""The purpose of a run whose user named none. The stages that were named suggest it, or else the input."""

import scipy.sparse as sp

from coarsegrain.config.fitness import chosen
from coarsegrain.config.model import Config
from coarsegrain.core import features
from coarsegrain.core.data import System
from coarsegrain.multilevel.locality import is_map


def suggested_purpose(config: Config, system: System) -> str:
    """The name of the purpose. `config` holds what the user named, and `system` the structure."""
    graph, structure = system.graph, system.structure.provided()
    needs_modes = any(features.EIGENPAIRS in each.needed() for each in chosen(config))
    if graph.features is not None and not config.geometry and not needs_modes:
        return "learning"
    for component in chosen(config):
        if wishes := component.prefers.get("purpose"):
            return wishes[0]
    if config.partition and not config.geometry and "rows" in config.partition.prefers.get("geometry", ()):
        return "roles"
    if features.CHAIN in structure:
        return "eigenvalues" if _gives_up_the_structure(config) else "kinetics"
    if graph.directed and features.LAPLACIAN not in structure:
        return _for_directed_weights(config, system, needs_modes)
    if graph.directed or features.LAPLACIAN not in structure or _asks_for_projection(config):
        return "eigenvalues"
    return "diffusion"


def _for_directed_weights(config: Config, system: System, needs_modes: bool) -> str:
    graph = system.graph
    if config.geometry:
        return "eigenvalues" if features.EIGENPAIRS in config.geometry.provided() else "roles"
    if needs_modes or graph.kind == "matrix" or "eigen" in system.structure.prefers.get("geometry", ()):
        return "eigenvalues"
    if config.partition:
        if features.REGIONS in config.partition.provided():
            return "diffusion"
        return "eigenvalues" if features.COORDINATES in config.partition.needed() else "roles"
    if not graph.signed and sp.issparse(graph.matrix) and is_map(graph.matrix):
        return "diffusion"
    return "roles"


def _gives_up_the_structure(config: Config) -> bool:
    """Whether the user named a projector under which the result is no longer a Laplacian or a chain."""
    return config.projector is not None and features.STRUCTURE_KEPT not in config.projector.provided()


def _asks_for_projection(config: Config) -> bool:
    """Whether the named stages are those of spectral coarse graining, whose result is L M Rᵀ."""
    if _gives_up_the_structure(config):
        return True
    if config.reduce and features.FITTED_WEIGHTS in config.reduce.provided():
        return False
    if config.partition:
        return features.REGIONS not in config.partition.provided()
    if config.geometry and features.SLOW_MODES not in config.geometry.provided():
        return True
    return config.reduce is not None
