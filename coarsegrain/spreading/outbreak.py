"""The mean-field SIR model on a network, for nodes and for groups alike.

Each node is susceptible, infected or recovered with the chances s, i and r. It recovers at rate 1, and an
infected node infects at the rate β along each unit of contact. With E[j, k] the exposure of j to k,

    s' = −β s ∘ (E i),    r' = i.

Dividing the first equation by s and integrating gives s = s₀ ∘ exp(−β E r). So one equation for each node is
enough:

    r' = 1 − r − s₀ ∘ exp(−β E r).

This is the reduction of Kermack and McKendrick (1927). It is also far less stiff: a hub's s falls at β times
its degree, and here that fall is inside the exponential.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from coarsegrain.linalg.blocks import csr_view

ACCURACY = 2e-3
"""The integrator's relative tolerance. The curves are then right to about 0.3%, well below any grade."""
OVER = 0.01
"""An outbreak is over once it has fallen to this share of its peak. Its tail is then extrapolated. Much
sooner, and a second wave in a remote community would be missed."""
LONGEST = 200.0
"""In recovery times. A wave across a long map may last longer, and its start is then what is compared."""
THRESHOLD_ACCURACY = 2e-4
"""The power iteration stops at this change in a step. Its estimate is then within a per cent or two."""
MOST_POWER_STEPS = 200
"""Only a graph whose leading eigenvalues are nearly equal takes so many, and any of those will do."""


@dataclass(frozen=True, eq=False)
class Course:
    """An outbreak at the integrator's own times, as shares of the population."""

    times: np.ndarray
    infected: np.ndarray
    recovered: np.ndarray
    final: np.ndarray
    """Each node's or group's chance of having been infected by the end."""

    def infected_at(self, times: np.ndarray) -> np.ndarray:
        """The curve of prevalence. After the last step, the few who are still infected only recover."""
        from scipy.interpolate import CubicHermiteSpline

        slope = CubicHermiteSpline(self.times, self.recovered, self.infected).derivative()
        within = np.minimum(times, self.times[-1])
        return np.maximum(slope(within), 0) * np.exp(within - times)


def outbreak(exposure: sp.csr_array, rate: float, start: np.ndarray, shares: np.ndarray) -> Course:
    """Integrate one outbreak until it is over.

    Args:
        exposure: (n, n). Entry (j, k) is the contact that a member of j receives from k.
        rate: β, in units of the rate of recovery.
        start: (n,) the chance of being infected at time 0.
        shares: (n,) each node's or group's share of the population.
    """
    from scipy.integrate import RK45

    susceptible = 1 - start
    # The product and the exponential take most of the time, and single precision is ample for both.
    single = csr_view(
        (-rate * exposure.data).astype(np.float32), exposure.indices, exposure.indptr, len(start)
    )

    def infected(time: float, recovered: np.ndarray) -> np.ndarray:
        exponent = np.minimum(single @ recovered.astype(np.float32), 0)  # a trial step may dip below 0
        return start - recovered - susceptible * np.expm1(exponent)

    floor = ACCURACY * (shares @ start)
    solver = RK45(infected, 0.0, np.zeros(len(start)), LONGEST, first_step=0.05, rtol=ACCURACY, atol=floor)
    times, prevalence, recovered = [0.0], [shares @ start], [0.0]
    while solver.status == "running" and prevalence[-1] > OVER * max(prevalence):
        solver.step()
        times.append(solver.t)
        prevalence.append(shares @ solver.f)
        recovered.append(shares @ solver.y)
    return Course(np.array(times), np.array(prevalence), np.array(recovered), solver.y + solver.f)


def threshold(contacts: sp.csr_array) -> float:
    """The rate β above which a small outbreak grows: 1 over the largest eigenvalue of `contacts` (n, n).

    A directed graph without cycles has no such rate. So it is at most the one at which the average case
    infects one other, a bound that an undirected graph always meets. Without contacts it is 1.
    """
    mean = contacts.sum() / contacts.shape[0]
    if not mean:
        return 1.0
    vector, growth = np.full(contacts.shape[0], contacts.shape[0] ** -0.5), 0.0
    for _ in range(MOST_POWER_STEPS):
        image = contacts @ vector / mean
        former, growth = growth, float(np.linalg.norm(image))
        if not growth or abs(growth - former) < THRESHOLD_ACCURACY * growth:
            break
        vector = image / growth + vector / 4  # keeping some of it damps the swings of a bipartite graph
        vector /= np.linalg.norm(vector)
    return 1 / (mean * max(growth, 1))
