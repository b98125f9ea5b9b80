"""The purpose of roads, meshes and maps."""

from collections.abc import Mapping, Sequence
from typing import Any

from coarsegrain.core import features
from coarsegrain.core.data import Graph
from coarsegrain.core.stages import Purpose
from coarsegrain.multilevel.condensing.slow_modes import pays


class Diffusion(Purpose):
    """Connected regions, with weights that keep the slow spread of heat between them.

    The result is a calibrated Laplacian, which also keeps the resistances between the nodes that stay
    `alone`. On a directed map it is a matrix of weights whose random walk relaxes at the right speed.
    """

    name = "diffusion"
    use = "following how heat, or anything else that evens out along the links, spreads between the groups"
    needs = {features.LAPLACIAN_WEIGHTS, features.NETWORK}
    prefers = {
        "structure": ["laplacian"],
        "geometry": ["eigen"],
        "partition": ["regions", "energy"],
        "reduce": ["calibrated"],
        "evaluate": ["steady", "resistances"],
    }
    experiments = ["behaviour", "relaxation", "lumpability"]

    def stages(self, graph: Graph, sizes: Sequence[int], tolerance: float | None) -> Mapping[str, Any]:
        if not graph.directed:
            if sizes and pays(graph.size, max(sizes)):
                return {**self.prefers, "geometry": ["elimination", "eigen"]}
            return self.prefers
        return {
            "structure": ["adjacency"],
            "geometry": ["symmetrised"],
            "partition": ["regions"],
            "projector": ["mean"],
            "reduce": ["one-way"],
            "evaluate": ["groups"],
        }
