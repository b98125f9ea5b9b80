"""Ward merging of groups."""

from coarsegrain.stages.partition.mending import merged_down as merged_down
