"""The purpose of a graph whose nodes have features."""

from coarsegrain.core import features
from coarsegrain.core.stages import Purpose


class Learning(Purpose):
    """Groups of nodes that a graph network sees alike, to train a model on or to use as metacells."""

    name = "learning"
    use = "training a model or running an analysis on the groups in place of the nodes"
    needs = {features.NODE_FEATURES}
    prefers = {"geometry": ["features"]}
    experiments = ["features"]
