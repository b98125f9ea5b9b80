"""The purpose of a run whose user named none. The stages that were named suggest it, or else the input."""

from typing import Any

from coarsegrain.config.fitness import chosen
from coarsegrain.config.model import Config
from coarsegrain.core import features
from coarsegrain.core.data import System
from coarsegrain.linalg.blocks import is_local
from coarsegrain.linalg.potentials import is_indefinite
from coarsegrain.multilevel.locality import is_map, is_small_world

FEWEST_MEMBERS = 10
"""The mean size of a group from which it can be a community. Smaller groups are better chosen for the
modes, which they can then follow closely."""


def suggested_purpose(config: Config, system: System) -> str:
    """The name of the purpose. `config` holds what the user named, and `system` the structure."""
    graph, structure = system.graph, system.structure.provided()
    needs_modes = any(features.EIGENPAIRS in each.needed() for each in chosen(config))
    if graph.features is not None and not config.geometry and not needs_modes:
        return "learning"
    for component in chosen(config):
        if wishes := component.prefers.get("purpose"):
            return wishes[0]
    geometry = _geometry_in_view(config)
    if geometry == "rows":
        return "roles"
    if features.CHAIN in structure:
        return "eigenvalues" if _gives_up_the_structure(config) else "kinetics"
    if geometry == "flows":  # an exact lumping keeps all that the structure's matrix does to the groups
        return "diffusion" if features.LAPLACIAN in structure else "roles"
    if graph.directed and features.LAPLACIAN not in structure:
        return _for_directed_weights(config, system, needs_modes)
    if graph.directed or features.LAPLACIAN not in structure or _asks_for_projection(config):
        return "eigenvalues"
    if (
        graph.signed
        and not (config.geometry or config.tolerance or needs_modes)
        and is_indefinite(system.pencil)
    ):
        return "flows"  # heat would grow without bound, but steady flows are well defined
    return "communities" if _has_communities(config, system, needs_modes) else "diffusion"


def _has_communities(config: Config, system: System, needs_modes: bool) -> bool:
    """Whether it is a small world in large groups, and nothing that the user named asks for modes."""
    graph, sizes = system.graph, config.sizes(system.graph.size)
    if needs_modes or config.geometry or config.reduce or config.constraints.alone or not sizes:
        return False
    if any(features.SLOW_MODES in each.needed() for each in chosen(config)):
        return False
    if graph.signed or not system.pencil.conserving:
        return False
    return graph.size >= FEWEST_MEMBERS * max(sizes) and is_small_world(system.pencil.levels)


def _geometry_in_view(config: Config) -> Any:
    """The name of the geometry that the user named, or that the named partitioner prefers. Else None."""
    if config.geometry:
        return config.geometry.name
    return next(iter(config.partition.prefers.get("geometry", ())), None) if config.partition else None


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
    if not graph.signed and is_local(graph.matrix) and is_map(graph.matrix):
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
