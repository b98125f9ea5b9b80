"""Links of length 0, whose two ends are one place.

Such a link has a weight far above all others, which makes a circuit treat its ends as one. Modularity would
read that weight as a great many ties, and the few joined nodes would outweigh whole communities. So the
ends are merged beforehand, and the link counts as an ordinary one.
"""

import numpy as np
import scipy.sparse as sp

from coarsegrain.linalg.components import components


def without_joins(weights: sp.csr_array, joining_weight: float) -> tuple[sp.csr_array, np.ndarray]:
    """Separate the joining links from the ties.

    Args:
        weights: (n, n) non-negative, directed or not.
        joining_weight: What a link of length 0 weighs.

    Returns:
        The symmetric links (n, n), of which none outweighs the strongest ordinary one; and (n,) labels that
        are equal on nodes which are joined.
    """
    is_joining = weights.data >= joining_weight / 2  # a link may have been averaged with its missing reverse
    ties, joins = weights.copy(), weights.copy()
    ties.data[is_joining] = weights.data[~is_joining].max(initial=0) or 1
    joins.data[~is_joining] = 0
    joins.eliminate_zeros()
    return sp.csr_array(ties + ties.T), components(sp.csr_array(joins + joins.T), True)
