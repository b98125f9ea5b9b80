"""Seeded questions about chains, and each figure of their verdicts from dense linear algebra alone."""

from dataclasses import dataclass, field

import numpy as np
import scipy.linalg

import coarsegrain as cg
from tests import chains

MISPLACED = "How much probability is misplaced, at the worst time?"
FROM_START, FROM_EVEN = "How much is misplaced from the start?", "How much is misplaced from an even start?"
OBSERVABLE = "How far off is the expected value of an observable?"
SINGLE_STATE = "How far is a single state's future from its group's?"
FATE = "How far is a state's fate from its group's?"
TIMESCALE = "How far off is the slowest timescale?"
NAMED_PASSAGE = "How far off is the time to enter a named class?"
PASSAGE = "How far off is the worst passage time?"
TRAJECTORY = "How far is it from the trajectory itself?"
HELD_OUT = "How far is it from frames that were held out?"
GROWTH = "How much does the slowest timescale still grow with the lag?"

ROUGH_FROM = {MISPLACED: 0.05, FROM_START: 0.05, FROM_EVEN: 0.1, OBSERVABLE: 0.1, SINGLE_STATE: 0.1}
ROUGH_FROM |= {FATE: 0.15, TIMESCALE: 0.5, NAMED_PASSAGE: 0.15, PASSAGE: 0.5}
FAMILIES = (*chains.FAMILIES, *chains.MOVING, "blocks", "cells")


@dataclass
class Case:
    family: str
    matrix: np.ndarray
    continuous: bool
    size: int
    structure: dict = field(default_factory=dict)
    constraints: dict = field(default_factory=dict)

    def run(self, **options):
        method, kind = ("generator", "rates") if self.continuous else ("stochastic", "transitions")
        structure = {"method": method, **self.structure}
        return cg.coarsen(
            self.matrix,
            size=self.size,
            structure=structure,
            load={"kind": kind},
            constraints=self.constraints,
            **options,
        )


def seeded_case(seed, states=(6, 8, 12, 20, 30, 45, 70, 100, 150, 270)):
    """The families in turn, with a random size and kind of time, and in half the cases a question."""
    rng, family = np.random.default_rng(seed), FAMILIES[seed % len(FAMILIES)]
    n, continuous = int(rng.choice(states)), bool(rng.random() < 0.4)
    if family in chains.FAMILIES:
        matrix = chains.random_chain(family, n, seed, continuous)
    else:
        if family == "blocks":
            matrix = chains.coupled_blocks(
                rng.multinomial(n, [1 / 3] * 3) + 2, 10 ** rng.uniform(-4, 0), seed
            )
        else:
            matrix = (
                chains.cells(n + 60, seed, 8)[0]
                if family == "cells"
                else chains.moving_chain(family, n, seed)
            )
        matrix = chains.dense(matrix) - continuous * np.eye(matrix.shape[0])
    n = len(matrix)
    case = Case(family, matrix, continuous, int(min(rng.choice([2, 3, 4, 6, 10, 30]), n - 1)))
    question = rng.integers(6)
    if question < 2:
        case.structure["start"] = np.isin(np.arange(n), rng.choice(n, rng.integers(1, 4)))
    if question == 1:
        case.structure["observables"] = [np.arange(n) / n]
    if question == 2:
        case.constraints["within"], case.size = np.arange(n) >= 0.8 * n, max(case.size, 4)
    return case


def reported(result):
    """The verdict's figures by question. What was lost is infinite."""
    checks = result.report["verdict"]["checks"]
    return {each["question"]: np.inf if each["figure"] is None else each["figure"] for each in checks}


def agrees(figure, true):
    """Within a fifth, or one point. Beyond a factor of ten, it is enough that both are."""
    return abs(figure - true) <= max(0.2 * true, 0.01) or min(figure, true) > 10


def dense_figures(case, result):
    """By question, the figures that are defined without the product's own choice of basins."""
    found, labels, small = result.report["kinetics"], result.labels, chains.dense(result.matrix)
    n, members = len(labels), np.eye(result.size)[labels]
    start = np.asarray(case.structure.get("start", np.ones(n)), float)
    start = start / start.sum()
    masses, visits = chains.long_run(case.matrix, start + 1e-20)
    weights = masses + visits
    origins = [weights / weights.sum()]
    if case.continuous and visits.any():
        jumps = masses + visits * (visits @ -case.matrix.diagonal()) / visits.sum()
        origins.append(jumps / jumps.sum())
    rewards = np.array(case.structure.get("observables", [np.zeros(n)]))[0]
    group_rewards = (weights * rewards) @ members / (weights @ members)

    joint, course, values = [], [], []
    signals = [np.c_[members, rewards], np.c_[np.eye(result.size), group_rewards]]
    for moved, small_moved in _over_time([case.matrix, small], signals, case.continuous):
        gaps = (moved - small_moved[labels])[:, :-1]
        joint += [np.abs((members.T * each) @ gaps).sum() / 2 for each in origins]
        course.append(np.abs(start @ gaps).sum() / 2)
        values.append([start @ moved[:, -1], start @ small_moved[labels, -1]])
    true, predicted = np.array(values).T
    figures = {
        MISPLACED: max(joint),
        FROM_START if "start" in case.structure else FROM_EVEN: max(course),
        OBSERVABLE: (np.abs(true - predicted) / np.maximum(true, 0.1 * true.max() + 1e-300)).max(),
        TIMESCALE: _ratio(
            _relaxation(case.matrix, weights, case), _relaxation(small, weights @ members, case)
        ),
    }
    if time := found.get("single_states", {}).get("time"):
        moved, small_moved = (_propagator(each, time, case.continuous) for each in (case.matrix, small))
        figures[SINGLE_STATE] = origins[-1] @ np.abs(moved @ members - small_moved[labels]).sum(axis=1) / 2
    if passages := found.get("named_passages"):
        origin = start if "start" in case.structure or visits.any() else masses
        figures[NAMED_PASSAGE] = max(
            _ratio(
                origin @ chains.absorption(case.matrix, [np.isin(labels, groups)])[1],
                origin @ members @ chains.absorption(small, [np.isin(np.arange(len(small)), groups)])[1],
            )
            for groups in passages["into"]
        )
    if settling := found.get("settling_times"):
        sets = np.eye(result.size)[:, settling["groups"]]
        full, reduced = _settling(case.matrix, masses, sets[labels]), _settling(small, masses @ members, sets)
        figures[PASSAGE] = (np.abs(full - reduced) / np.minimum(full.max(axis=0), reduced.max(axis=0))).max()
    elif absorption := found.get("absorption"):
        ends = np.array([np.isin(np.arange(result.size), each) for each in absorption["into"]])
        (fates, times), (small_fates, small_times) = (
            chains.absorption(case.matrix, ends[:, labels]),
            chains.absorption(small, ends),
        )
        figures[PASSAGE] = _ratio(start @ times, start @ small_times[labels])
        if "fates" not in found:
            gaps = fates - small_fates[labels]
            figures[FATE] = start @ (np.abs(gaps).sum(axis=1) + np.abs(gaps.sum(axis=1))) / 2
    return figures


def _ratio(first, second):
    return 0.0 if first == second else max(first, second) / max(min(first, second), 1e-300) - 1


def _over_time(matrices, signals, continuous):
    """Each matrix's powers times its signals: 32 even steps, then 16 to each doubling until nothing moves."""
    step = 0.002 / (max(np.abs(each).max() for each in matrices) or 1) if continuous else 1
    moves = [chains.propagator(each, step, continuous) for each in matrices]
    for doubling in range(-1, 42):
        before = signals
        for _ in range(16):
            signals = [move @ each for move, each in zip(moves, signals, strict=True)]
            yield signals
        if doubling >= 0:
            if all(np.abs(now - then).max() < 1e-14 for now, then in zip(signals, before, strict=True)):
                return
            moves = [_squared(each) for each in moves]


def _squared(matrix):
    square = matrix @ matrix
    return square / square.sum(axis=1, keepdims=True)


def _propagator(matrix, time, continuous):
    """Long times are reached by squaring, with the rows' sums kept at 1."""
    halvings = max(int(np.log2(time * np.abs(matrix).max() + 1)), 0)
    if not continuous:
        halvings = (int(time) & -int(time)).bit_length() - 1
    power = chains.propagator(matrix, time / 2**halvings, continuous)
    for _ in range(halvings):
        power = _squared(power)
    return power


def _relaxation(matrix, weights, case):
    """The longest finite 1 / (1 − |λ|), or 1 / −Re λ. The weights balance the matrix, or drift would blur
    λ."""
    roots = np.sqrt(weights)
    values = scipy.linalg.eigvals(matrix * roots[:, None] / roots)
    gaps = np.sort(-values.real if case.continuous else 1 - np.abs(values))[len(chains.classes(matrix)[0]) :]
    gaps = gaps if case.continuous or case.family != "periodic" else gaps[gaps > 1e-9]
    return 1 / gaps[0] if len(gaps) else float(not case.continuous)


def _settling(matrix, masses, sets):
    """[from, to], from the fundamental matrix."""
    links = matrix - np.diag(matrix.diagonal())
    scale = links.max()
    fundamental = np.linalg.inv((np.diag(links.sum(axis=1)) - links) / scale + masses) / scale
    held = masses @ sets
    means = (sets.T * masses / held[:, None]) @ fundamental @ sets / held
    return means.diagonal() - means
