"""The experiment for spreading: the same outbreaks on the nodes and on the groups.

The SIR model of `outbreak.py` runs on both, from the same first cases. It is not linear, so no one run speaks
for all. Four are made: a slow and a fast one, each from cases spread evenly and from cases in one community.
Their rates and communities differ from those that placed the nodes, so the groups were not fitted to them.
Two errors are taken: between the curves of the infected, and in which groups the cases end up.
"""

from collections.abc import Callable
from dataclasses import dataclass
from operator import call

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.threads import parallel_map
from coarsegrain.linalg.algebra import scaled
from coarsegrain.spreading.outbreak import outbreak
from coarsegrain.spreading.profiles import largest_communities

RATES = (2.5, 6.0)
"""A slow and a fast outbreak, as multiples of the threshold. No trial outbreak of the geometry uses them."""
FIRST_CASES, LOCAL_FIRST_CASES = 1e-3, 1e-2
"""The share of the population, or of one community, that is infected at time 0. Much more would skip the
early growth, in which the hubs matter most, and much less would only lengthen it."""
COMMUNITIES = 15
"""A local outbreak starts in one of so many. With far fewer, it would hardly differ from an even one."""
TIMES = 200
"""The points at which two curves are compared. Far fewer would miss a narrow peak."""


@dataclass(frozen=True, eq=False)
class Comparison:
    """One outbreak on both models. Times are in recovery times, and the rest in shares of the population."""

    over_threshold: float
    is_local: bool
    times: np.ndarray
    full: np.ndarray
    """The share that is infected at each time."""
    small: np.ndarray
    final_error: float
    """The cases that the small model misplaces between groups by the end, over all the true cases."""

    @property
    def curve_error(self) -> float:
        """The area between the two curves, over the area under the true one."""
        return float(np.abs(self.small - self.full).sum() / self.full.sum())


def compared_outbreaks(
    contacts: sp.csr_array, labels: np.ndarray, small: sp.csr_array, critical_rate: float, seed: int
) -> list[Comparison]:
    """Outbreaks at two rates, from an even start and from a local one.

    Args:
        contacts: (n, n). Entry (i, j) is the contact by which i infects j.
        labels: (n,) the group of each node.
        small: (m, m). Entry (a, b) is the contact from one member of a into all of b.
        critical_rate: The full network's threshold.
        seed: Chooses the communities of the local starts.

    Returns:
        Four comparisons: the slow and the fast outbreak from the even start, and then from local ones.
    """
    count, sizes = len(labels), np.bincount(labels)
    exposure = sp.csr_array(contacts.T)
    small_exposure = sp.csr_array(scaled(small, sizes, 1 / sizes).T)

    def compare(over_threshold: float, start: np.ndarray, is_local: bool) -> Comparison:
        rate = over_threshold * critical_rate
        true = outbreak(exposure, rate, start, np.full(count, 1 / count))
        found = outbreak(small_exposure, rate, np.bincount(labels, start) / sizes, sizes / count)
        times = np.linspace(0, max(true.times[-1], found.times[-1]), TIMES)
        misplaced = np.abs(sizes * found.final - np.bincount(labels, true.final)).sum() / true.final.sum()
        curves = true.infected_at(times), found.infected_at(times)
        return Comparison(over_threshold, is_local, times, *curves, float(misplaced))

    def even_runs() -> list[Comparison]:
        return [compare(rate, np.full(count, FIRST_CASES), is_local=False) for rate in RATES]

    def local_starts() -> list[np.ndarray]:
        return _local_starts(contacts + exposure, np.random.default_rng(seed))

    # Finding the communities takes about as long as the two even runs.
    jobs: list[Callable[[], list]] = [even_runs, local_starts]
    even, starts = parallel_map(call, jobs)
    return even + parallel_map(
        lambda case: compare(*case, is_local=True), list(zip(RATES, starts, strict=True))
    )


def _local_starts(links: sp.csr_array, rng: np.random.Generator) -> list[np.ndarray]:
    """For each rate, the first cases (n,) in the community of a random node.

    The links get random weights first, so that these communities are not those of the geometry's trials.
    """
    factors = rng.uniform(0.5, 1.5, links.shape[0])
    members = largest_communities(scaled(links, factors, factors), COMMUNITIES)
    sizes = members.sum(axis=0)
    chosen = rng.choice(len(sizes), len(RATES), replace=len(sizes) < len(RATES), p=sizes / sizes.sum())
    return [LOCAL_FIRST_CASES * members[:, community] for community in chosen]
