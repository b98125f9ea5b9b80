"""The purpose of social graphs and other small worlds."""

from collections.abc import Mapping, Sequence
from typing import Any

from coarsegrain._util.errors import ConfigError
from coarsegrain.core import features
from coarsegrain.core.data import Graph
from coarsegrain.core.stages import Purpose


class Communities(Purpose):
    """Densely linked groups, with weights under which random walkers move between them at the right speed.

    The result is a Laplacian. On a directed graph the walkers follow the arcs. No eigenvector is needed.
    """

    name = "communities"
    use = (
        "seeing which tightly knit groups there are, and how fast something that wanders along the links "
        "gets from one to another"
    )
    needs = {features.NON_NEGATIVE, features.NETWORK}
    prefers = {
        "structure": ["laplacian"],
        "geometry": ["links"],
        "partition": ["regions"],
        "reduce": ["exits"],
        "evaluate": [{"method": "groups", "communities": True}],
    }
    experiments = ["walkers"]

    def stages(self, graph: Graph, sizes: Sequence[int], tolerance: float | None) -> Mapping[str, Any]:
        if tolerance is not None:
            raise ConfigError(
                "communities need a size or a ratio: one single group misplaces no walker, so it would meet "
                "any tolerance. `purpose: diffusion` takes a tolerance",
                "tolerance",
            )
        return self.prefers
