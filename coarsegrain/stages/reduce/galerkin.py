"""The reduction of both papers."""

from coarsegrain.core.data import Reduction
from coarsegrain.core.stages import Reducer


class Galerkin(Reducer):
    """The reduced matrix is L M R*, as it is."""

    name = "galerkin"
    blockwise = True

    def reduce(self, lumped: Reduction) -> Reduction:
        return lumped
