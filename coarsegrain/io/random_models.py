"""Random inputs from a recipe, for experiments such as the SCG paper's Figure 5.2."""

from typing import Any, Literal

import numpy as np
from pydantic import Field, PositiveInt, ValidationError

from coarsegrain._util.errors import InputError
from coarsegrain._util.memory import require_memory
from coarsegrain.core.component import Options
from coarsegrain.io.loader import Loader
from coarsegrain.io.source import Source


class Recipe(Options):
    model: Literal["uniform", "barabasi-albert"]
    nodes: int = Field(ge=2)
    links: PositiveInt = 1


class RandomModel(Loader):
    """A JSON recipe such as `{"model": "barabasi-albert", "nodes": 500, "links": 3}`; `load.key` is the seed.

    `uniform` is a dense symmetric matrix of independent entries from 0 to 1. `links` counts the edges
    of each new node.
    """

    name = "random"
    suffixes = (".random",)

    def read(self, source: Source) -> Any:
        try:
            recipe = Recipe.model_validate_json(source.read_text())
        except ValidationError as faults:
            fault = faults.errors()[0]
            raise InputError(" ".join([*map(str, fault["loc"]), fault["msg"]])) from None
        seed, n = source.options.key or "0", recipe.nodes
        if not seed.isdecimal() or recipe.links >= n:
            raise InputError("load.key must be a whole number, and `links` below `nodes`")
        require_memory(
            n * (48.0 * n if recipe.model == "uniform" else 600.0 * recipe.links),
            "the recipe",
            "use fewer nodes",
        )
        if recipe.model == "uniform":
            entries = np.random.default_rng(int(seed)).random((n, n))
            return np.triu(entries) + np.triu(entries, 1).T
        import networkx as nx

        return nx.to_scipy_sparse_array(nx.barabasi_albert_graph(n, recipe.links, int(seed)))
