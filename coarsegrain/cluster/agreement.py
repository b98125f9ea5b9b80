"""How far two partitions of the same nodes agree.

All three measures are read off the contingency table, which counts the nodes in each pair of a group and a
known class. The table is sparse, so the cost is linear in the nodes.

- The adjusted Rand index (Hubert and Arabie, 1985) counts the pairs of nodes that both partitions put
  together. It is scaled so that chance gives 0 and equal partitions give 1.
- The normalised mutual information is I(groups; classes) over the mean of the two entropies.
- The purity is the share of the nodes that belong to the commonest class of their group.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp


def agreement(groups: np.ndarray, known: np.ndarray) -> dict[str, Any]:
    """Compare a partition with known classes.

    Args:
        groups, known: (n,) each, labels from 0.

    Returns:
        The adjusted Rand index `ari`, the normalised mutual information `nmi`, the `purity`, and the number
        of known `classes`. The first three are 1 for equal partitions.
    """
    count = len(groups)
    table = sp.csr_array((np.ones(count), (groups, known)))
    cells, group_sizes, class_sizes = table.data, table.sum(axis=1), table.sum(axis=0)

    in_groups, in_classes = _pairs(group_sizes), _pairs(class_sizes)
    by_chance = in_groups * in_classes / max(count * (count - 1) / 2, 1)
    best_gain = (in_groups + in_classes) / 2 - by_chance

    entropies = _entropy(group_sizes / count) + _entropy(class_sizes / count)
    return {
        "ari": (_pairs(cells) - by_chance) / best_gain if best_gain else 1.0,
        "nmi": max(2 - 2 * _entropy(cells / count) / entropies, 0.0) if entropies else 1.0,
        "purity": table.max(axis=1).sum() / count,
        "classes": table.shape[1],
    }


def _pairs(sizes: np.ndarray) -> float:
    return sizes @ (sizes - 1) / 2


def _entropy(shares: np.ndarray) -> float:
    shares = shares[shares > 0]
    return -float(shares @ np.log(shares))
