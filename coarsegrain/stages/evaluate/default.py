"""The word `default` in a list of evaluators."""

from coarsegrain.core.stages import Evaluator


class Default(Evaluator):
    """Stands for the evaluators that the run would choose itself, as in `evaluate: [default, bounds]`.

    Without it a list replaces them. The result is then Ungraded, unless the purpose's experiment is listed.
    """

    name = "default"
    blockwise = True
