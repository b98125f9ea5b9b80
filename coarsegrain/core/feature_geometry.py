"""The record that the `features` geometry hands to the experiment of `learning`."""

from dataclasses import dataclass

from coarsegrain.core.data import Geometry
from coarsegrain.learning.embedding import Embedding


@dataclass(frozen=True, eq=False, kw_only=True)
class FeatureGeometry(Geometry):
    """What a geometry that provides `features.PROPAGATED` returns."""

    embedding: Embedding
    """The propagated features that the points were made from."""
