"""Markov chains that tests and benchmarks share, and slow, obvious measures of them."""

from functools import partial

import networkx as nx
import numpy as np
import scipy.io
import scipy.linalg
import scipy.sparse as sp
import scipy.sparse.linalg
from scipy.spatial import KDTree

from tests.graphs import DATA, from_edges

FAMILIES = ("irreversible", "reversible", "stiff", "periodic", "reducible", "absorbing")
MOVING = ("drift", "rotation", "dag", "wells", "queue")


def with_diagonal(links):
    """The transition matrix with these entries off the diagonal."""
    return sp.csr_array(links + sp.diags_array(1 - links.sum(axis=1)))


def four_wells(side, force=0.0, barrier=4.0, tilt=0.25):
    """A Metropolis walk on a side x side grid over [-1.6, 1.6]², with wells at (±1, ±1).

    Barriers are about `barrier` kT. `force` is the work, in kT, of a rotating force per radian at radius 1.
    """
    x, y = (axis.ravel() for axis in np.meshgrid(*[np.linspace(-1.6, 1.6, side)] * 2, indexing="ij"))
    energy = barrier * ((x**2 - 1) ** 2 + (y**2 - 1) ** 2) + tilt * (x + 0.5 * y)
    index = np.arange(side * side).reshape(side, side)
    low, high = (
        np.r_[index[:-1].ravel(), index[:, :-1].ravel()],
        np.r_[index[1:].ravel(), index[:, 1:].ravel()],
    )
    i, j = np.r_[low, high], np.r_[high, low]
    climb = energy[j] - energy[i] - force * (x[i] * y[j] - y[i] * x[j])
    moves = 0.25 * np.exp(-np.maximum(climb, 0))
    matrix = with_diagonal(from_edges(side * side, i, j, moves, directed=True))
    matrix.eliminate_zeros()
    return matrix


def birth_death(n, up=0.05, down=0.5):
    return with_diagonal(sp.diags_array([np.full(n - 1, up), np.full(n - 1, down)], offsets=[1, -1]).tocsr())


def biased_cycle(n, forward=0.7, backward=0.1):
    i = np.arange(n)
    moves = np.repeat([forward, backward], n)
    return with_diagonal(from_edges(n, np.r_[i, i], np.r_[i + 1, i - 1] % n, moves, directed=True))


def coupled_blocks(sizes, coupling, seed=0, reversible=False):
    """Dense random blocks in a ring, each joined to the next by one link each way."""
    rng = np.random.default_rng(seed)
    weights = scipy.linalg.block_diag(*[rng.uniform(0.5, 1.5, (size, size)) for size in sizes])
    firsts = np.cumsum([0, *sizes[:-1]])
    for here, there in zip(firsts, np.roll(firsts, -1), strict=True):
        weights[here, there + 1], weights[there + 1, here] = coupling * rng.uniform(1, 5, 2)
    if reversible:
        weights = weights + weights.T
    return sp.csr_array(weights / weights.sum(axis=1, keepdims=True))


def absorbing_path(length=20, ends=4):
    """A transient path, with `ends` absorbing states (the last ones) hanging off it at even distances."""
    i = np.arange(length - 1)
    exits = np.linspace(0, length - 1, ends).astype(int)
    moves = np.r_[np.full(length - 1, 0.4), np.full(length - 1, 0.3), np.full(ends, 0.2)]
    sources, targets = np.r_[i, i + 1, exits], np.r_[i + 1, i, length + np.arange(ends)]
    return with_diagonal(from_edges(length + ends, sources, targets, moves, directed=True))


def random_chain(family, n, seed, continuous=False):
    """A dense array for one of `FAMILIES`, with its states in random order."""
    rng = np.random.default_rng(seed)
    parts = rng.permutation(n) % rng.integers(2, min(n, 5) + 1)
    weights = rng.uniform(0.1, 1, (n, n)) * (rng.random((n, n)) < rng.uniform(3, 8) / n)
    if family == "periodic":
        follows = parts == (parts[:, None] + 1) % (parts.max() + 1)
        weights = (weights + (rng.random((n, n)) < 10 / n)) * follows
        weights[np.arange(n), (follows * rng.random((n, n))).argmax(axis=1)] += 1
    else:
        ring = np.argsort(parts, kind="stable")
        weights[ring, np.roll(ring, 1)] += 0.5
        weights *= np.where(parts == parts[:, None], 1, 10 ** rng.uniform(-3, 0))
    if family in ("reversible", "stiff"):
        weights *= 10 ** rng.uniform(-9 * (family == "stiff"), 0, (n, n))
        weights = weights + weights.T if family == "reversible" or seed % 2 else weights
    if family == "reducible":
        weights *= (parts == parts[:, None]) | (parts[:, None] < rng.integers(parts.max() + 1))
    if family == "absorbing":
        weights[rng.choice(n, rng.integers(1, n // 3 + 2), replace=False)] = 0
    weights += np.diag(weights.sum(axis=1) == 0)
    if not continuous:
        return weights / weights.sum(axis=1, keepdims=True)
    np.fill_diagonal(weights, 0)
    weights *= 10 ** rng.uniform(-6, 6)
    return weights - np.diag(weights.sum(axis=1))


def walk(matrix, steps, seed=0):
    """A trajectory of a small chain."""
    thresholds = np.cumsum(dense(matrix), axis=1)
    states = np.zeros(steps, int)
    for step, draw in enumerate(np.random.default_rng(seed).random(steps - 1)):
        states[step + 1] = np.searchsorted(thresholds[states[step]], draw)
    return states


def dense(matrix):
    return matrix.toarray() if sp.issparse(matrix) else np.array(matrix, float)


def stationary(matrix):
    """Of a small irreducible chain or generator, by textbook state reduction."""
    a = dense(matrix)
    for k in range(len(a) - 1, 0, -1):
        a[:k, k] /= a[k, :k].sum()
        a[:k, :k] += np.outer(a[:k, k], a[k, :k])
    masses = np.ones(len(a))
    for k in range(1, len(a)):
        masses[k] = masses[:k] @ a[:k, k]
    return masses / masses.sum()


def classes(matrix):
    """The closed classes, as lists of states, and the transient states."""
    graph = nx.from_numpy_array(dense(matrix) > 0, create_using=nx.DiGraph)
    closed = sorted(sorted(each) for each in nx.attracting_components(graph))
    return closed, sorted(set(graph) - {state for each in closed for state in each})


def long_run(matrix, start=None):
    """Of any small chain, by default from a uniform start: where it ends, and its time in transient
    states."""
    links, (closed, transient) = dense(matrix), classes(matrix)
    np.fill_diagonal(links, 0)
    masses, visits = np.zeros(len(links)), np.zeros(len(links))
    arrivals = np.full(len(links), 1 / len(links)) if start is None else start
    if transient:  # a chain that starts afresh whenever it is absorbed
        looped = np.zeros((len(transient) + 1,) * 2)
        looped[0, 1:], looped[1:, 1:] = arrivals[transient], links[np.ix_(transient, transient)]
        looped[1:, 0] = np.delete(links[transient], transient, axis=1).sum(axis=1)
        shares = stationary(looped)
        visits[transient] = shares[1:] / shares[0]
    for each in closed:
        masses[each] = (arrivals + visits @ links)[each].sum() * stationary(links[np.ix_(each, each)])
    return masses, visits


def timescales(matrix, count, continuous=False):
    """The slowest implied timescales of a small irreducible chain."""
    values = np.linalg.eigvals(dense(matrix))
    decay = -values.real if continuous else -np.log(np.maximum(np.abs(values), 1e-300))
    return 1 / np.sort(decay)[1 : count + 1]


def propagator(matrix, time, continuous=False):
    if continuous:
        return scipy.linalg.expm(time * dense(matrix))
    return np.linalg.matrix_power(dense(matrix), max(1, round(time)))


def chapman_kolmogorov(matrix, labels, *reduced, continuous=False):
    """The error of each reduced chain against a small irreducible one, at three of its timescales."""
    scales = timescales(matrix, min(20, labels.max()), continuous)
    times = scales[-1], scales[0], 3 * scales[0]
    return joint_errors(matrix, labels, reduced, stationary(matrix), times, continuous)


def joint_errors(matrix, labels, reduced, weights, times, continuous=False):
    """For each reduced chain, the worst total variation in the law of (group at 0, group at t)."""
    members = np.eye(labels.max() + 1)[labels]
    start = members * weights[:, None] / weights.sum()
    errors = np.zeros(len(reduced))
    for time in times:
        joint = start.T @ propagator(matrix, time, continuous) @ members
        joints = [start.sum(axis=0)[:, None] * propagator(each, time, continuous) for each in reduced]
        errors = np.maximum(errors, [np.abs(joint - each).sum() / 2 for each in joints])
    return errors


def worst_error(matrix, labels, reduced, continuous=False, weights=None):
    """The Chapman–Kolmogorov error from a dense scan: 512 even steps, then 64 to each doubling of time."""
    weights = sum(long_run(matrix)) if weights is None else weights
    members, worst = np.eye(labels.max() + 1)[labels], 0
    start = members.T * weights / weights.sum()
    step = 0.01 / (max(np.abs(dense(each)).max() for each in (matrix, reduced)) or 1) if continuous else 1
    moves = [propagator(each, step, continuous) for each in (matrix, reduced)]
    full, small = start, np.diag(start.sum(axis=1))
    for doubling in range(-7, 34):
        before = full, small
        for _ in range(64):
            full, small = full @ moves[0], small @ moves[1]
            worst = max(worst, np.abs(full @ members - small).sum() / 2)
        if doubling > 0:
            if np.abs(full - before[0]).sum() + np.abs(small - before[1]).sum() < 1e-9:
                break
            moves = [each @ each / (each @ each).sum(axis=1, keepdims=True) for each in moves]
    return worst


def absorption(matrix, targets):
    """(n, k) the chance of reaching each of the masks `targets` first, and (n,) the mean time to any end."""
    links, marks = dense(matrix), np.array(targets, float).T
    np.fill_diagonal(links, 0)
    links[marks.any(axis=1)] = 0
    free = np.isin(np.arange(len(links)), classes(links)[1])
    stiffness, times = (np.diag(links.sum(axis=1)) - links)[free][:, free], np.zeros(len(links))
    marks[free], times[free] = (
        np.linalg.solve(stiffness, links[free] @ marks),
        np.linalg.solve(stiffness, np.ones(free.sum())),
    )
    return marks, times


def cells(n, seed=0, neighbours=30):
    """A velocity kernel on a tree of cell types, and each cell's type: stem, other, or a fate from A to D."""
    rng, axes = np.random.default_rng(seed), np.eye(10)
    fate, age = rng.choice(4, n, p=[0.45, 0.3, 0.2, 0.05]), np.minimum(rng.random(n) * 3.4, 3)
    legs = [np.tile(axes[0], (n, 1)), 0.6 * axes[0] + np.where(fate < 2, 0.8, -0.8)[:, None] * axes[1]]
    legs = np.array([*legs, 0.4 * axes[0] + 0.9 * axes[2 + fate]])
    points = sum(leg * np.clip(age - k, 0, 1)[:, None] for k, leg in enumerate(legs))
    points += rng.normal(0, 0.09, (n, 10))
    velocity = legs[np.minimum(age.astype(int), 2), np.arange(n)] * (age < 3)[:, None]
    velocity += rng.normal(0, 0.5 / np.sqrt(10), (n, 10))

    distance, near = KDTree(points).query(points, neighbours + 1)
    affinity = np.exp(-((distance[:, 1:] / distance[:, [neighbours // 2]]) ** 2))
    links = from_edges(
        n, np.repeat(np.arange(n), neighbours), near[:, 1:].ravel(), affinity.ravel(), directed=True
    )
    links = links.maximum(links.T).tocoo()
    step, heading = points[links.col] - points[links.row], velocity[links.row]
    cosine = (step * heading).sum(axis=1) / np.linalg.norm(step, axis=1) / np.linalg.norm(heading, axis=1)
    kernels = sp.csr_array((np.exp(4 * cosine), links.coords)), links.tocsr()
    matrix = sum(
        share * sp.diags_array(1 / each.sum(axis=1)) @ each
        for share, each in zip((0.8, 0.2), kernels, strict=True)
    )
    return sp.csr_array(matrix), np.where(
        age < 1, "stem", np.where(age < 2.8, "other", np.array(list("ABCD"))[fate])
    )


def moving_chain(family, n, seed):
    """A sparse transition matrix for one of `MOVING`, on about n states."""
    rng, i = np.random.default_rng(seed), np.arange(n)
    forward = rng.uniform(0.3, 0.7) * rng.uniform(0.8, 1, n)
    if family == "wells":
        return four_wells(round(n**0.5), rng.uniform(0, 3), rng.uniform(2, 7))
    if family == "rotation":
        arcs = [(i, (i + 1) % n, forward), (i, (i - 1) % n, forward * rng.uniform(0, 0.3))]
    elif family == "drift":
        arcs = [(i[1:-1], i[2:], forward[2:]), (i[1:-1], i[:-2], forward[2:] * rng.uniform(0, 0.4))]
    elif family == "queue":
        arcs = [(i[:-2], i[2:], np.full(n - 2, rng.uniform(0.1, 0.3))), (i[1:], i[:-1], np.full(n - 1, 0.55))]
    else:
        arcs = [
            (i[:-3], np.minimum(i[:-3] + rng.integers(1, 12, n - 3), n - 1), forward[3:] / 3)
            for _ in range(3)
        ]
    return with_diagonal(from_edges(n, *map(np.concatenate, zip(*arcs, strict=True)), directed=True))


def tandem_queues(capacity):
    """The rates of two queues in a row, and each state's customers. State 0 is empty.

    This is the tandem network of Hermanns, Meyer-Kayser and Siegle (1999), whose first server has two phases.
    """
    shape = (capacity + 1, 2, capacity + 1)
    states = np.indices(shape).reshape(3, -1)
    exists = (states[0] > 0) | (states[1] == 0)
    (first, phase, second), numbers = states[:, exists], (np.cumsum(exists) - 1).reshape(shape)
    moves = [
        (first < capacity, (first + 1, phase, second), 4.0 * capacity),
        ((first > 0) & (phase == 0) & (second < capacity), (first - 1, phase, second + 1), 1.8),
        ((first > 0) & (phase == 0), (first, phase + 1, second), 0.2),
        ((phase == 1) & (second < capacity), (first - 1, phase - 1, second + 1), 2.0),
        (second > 0, (first, phase, second - 1), 4.0),
    ]
    arcs = [
        (np.flatnonzero(able), numbers[tuple(each[able] for each in after)], np.full(able.sum(), rate))
        for able, after, rate in moves
    ]
    links = from_edges(len(first), *map(np.concatenate, zip(*arcs, strict=True)), directed=True)
    return sp.csr_array(links - sp.diags_array(links.sum(axis=1))), (first + second).astype(float)


def polling(stations):
    """The rates of a server that polls stations in turn, and each state's waiting jobs. State 0 is empty.

    This is the cyclic server system of Ibe and Trivedi (1990). A state is the server's place, whether it is
    serving, and a bit for each station that has a job.
    """
    states, numbers, arcs = [(0, False, 0)], {(0, False, 0): 0}, []
    for number, (place, is_serving, jobs) in enumerate(states):
        own, onward = 1 << place, (place + 1) % stations
        moves = [((place, is_serving, jobs | 1 << each), 1 / stations) for each in range(stations)]
        if is_serving:
            moves.append(((onward, False, jobs & ~own), 1.0))
        else:
            moves.append(((place, True, jobs) if jobs & own else (onward, False, jobs), 200.0))
        for state, rate in moves:
            if numbers.setdefault(state, len(states)) == len(states):
                states.append(state)
            if numbers[state] != number:
                arcs.append((number, numbers[state], rate))
    links = from_edges(len(states), *map(np.array, zip(*arcs, strict=True)), directed=True)
    waiting = np.array([jobs.bit_count() for _, _, jobs in states])
    return sp.csr_array(links - sp.diags_array(links.sum(axis=1))), waiting


def normalised(counts):
    counts = dense(counts)
    return sp.csr_array(counts / counts.sum(axis=1, keepdims=True))


def jump_chain(matrix):
    """The same walk without its rests, which on a grid has period 2."""
    return normalised(dense(matrix) - np.diag(matrix.diagonal()))


def published_chains():
    """name -> (matrix, groups, whether it is a generator), read without the product's loaders."""
    folder = DATA / "chains"
    frames = np.loadtxt(folder / "hp35_contacts_microstates.txt.gz", dtype=int) - 1
    counts = sp.coo_array((np.ones(len(frames) - 50), (frames[:-50], frames[50:])))
    return {
        "HP35, lag 50": (normalised(counts), 4, False),
        "HP35, symmetrised": (normalised(counts + counts.T), 4, False),
        "alanine": (normalised(scipy.io.mmread(folder / "alanine_tProb.mtx", spmatrix=False)), 4, False),
        "butane": (normalised(np.loadtxt(folder / "butane_count.txt")), 3, False),
        "994-state rates": (scipy.io.mmread(folder / "ktn9_generator.mtx", spmatrix=False).tocsr(), 9, True),
    }


def by_modes(matrix, labels, reduced, count=3):
    """Of a large irreducible chain with a wide gap: summed masses, timescales and Chapman–Kolmogorov errors.

    SciPy's shift-invert `eigs` gives the slowest modes. The others are gone by the time that is checked.
    """
    shifted = scipy.sparse.linalg.splu(sp.csc_array(matrix - (1 + 1e-9) * sp.eye_array(matrix.shape[0])))
    sides = []
    for transpose in "NT":
        solve = partial(shifted.solve, trans=transpose)
        inverse = scipy.sparse.linalg.LinearOperator(matrix.shape, solve, dtype=float)
        values, vectors = scipy.sparse.linalg.eigs(inverse, count + 1, rng=0)
        order = np.argsort(-np.abs(values))[: count + 1]
        sides.append((1 + 1e-9 + 1 / values[order], vectors[:, order]))
    (values, right), (_, left) = sides
    masses = np.abs(left[:, 0]) / np.abs(left[:, 0]).sum()
    members = sp.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))
    start, end = members @ (masses[:, None] * right), np.linalg.solve(left.T @ right, (members @ left).T)
    scales = np.sort(-1 / np.log(np.abs(values[1:])))[::-1]
    errors = np.zeros(len(reduced))
    for time in np.round([scales[-1], scales[0], 3 * scales[0]]):
        joint = (start * values**time @ end).real
        joints = [(members @ masses)[:, None] * propagator(each, time) for each in reduced]
        errors = np.maximum(errors, [np.abs(joint - each).sum() / 2 for each in joints])
    return members @ masses, scales, errors


def assert_valid(reduced, masses, continuous=False):
    """A chain, or a generator, that leaves `masses` unchanged."""
    reduced, total = dense(reduced), 0 if continuous else 1
    scales = np.abs(reduced).max(axis=1)
    assert (reduced - continuous * np.diag(reduced.diagonal())).min() >= 0
    assert (np.abs(reduced.sum(axis=1) - total) <= 1e-12 * scales).all()
    assert np.abs(masses @ reduced - total * masses).max() <= 1e-9 * scales.max()
