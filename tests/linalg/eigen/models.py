"""Generators of the kinds that model checkers study, small enough to have a dense reference."""

import itertools

import numpy as np
import scipy.sparse as sp


def generator(start, moves):
    """The rate matrix on the states that `moves(state)`, which yields (state, rate), reaches from `start`."""
    numbers, states, entries = {start: 0}, [start], []
    for state in states:
        for target, rate in moves(state):
            if rate and target not in numbers:
                numbers[target] = len(states)
                states.append(target)
            if rate:
                entries.append((numbers[state], numbers[target], rate))
    rows, columns, rates = zip(*entries, strict=True)
    links = sp.csr_array((rates, (rows, columns)), shape=(len(states),) * 2)
    return sp.csr_array(links - sp.diags_array(links.sum(axis=1)))


def repairable(machines, failure=0.002):
    """Two banks of machines and a link, which fail rarely and share one repairer.

    The link's repair is slow, and machines go on failing meanwhile. So the slow rates are crowded just above
    that of the repair, and their modes lie on states of tiny mass.
    """
    totals, repairs = (machines, machines, 1), (2.0, 2.3, 0.125)
    failures = (failure, 1.3 * failure, 0.1 * failure)

    def changed(down, part, step):
        return tuple(count + step * (each == part) for each, count in enumerate(down))

    def moves(state):
        down, repairing = state
        for part in range(3):
            yield (changed(down, part, 1), repairing), failures[part] * (totals[part] - down[part])
            if repairing is None and down[part]:
                yield (down, part), 10.0
        if repairing is not None:
            yield (changed(down, repairing, -1), None), repairs[repairing]

    return generator(((0, 0, 0), None), moves)


def polling(stations, speed=200.0):
    """A server that hurries round a ring of stations. Some of its slowest modes oscillate."""

    def moves(state):
        place, serving, full = state
        onward = (place + 1) % stations
        for station in set(range(stations)) - full:
            yield (place, serving, full | {station}), 1 / stations
        if serving:
            yield (onward, False, full - {place}), 1.0
        else:
            yield ((place, True, full) if place in full else (onward, False, full)), speed

    return generator((0, False, frozenset()), moves)


def clock_beside_a_queue(ticks, length, speed):
    """A one-way ring and an independent slow path, and their exact rates.

    The ring's modes decay more slowly than most of the path's, but turn so fast that they lie far from 0.
    """
    ring = speed * (sp.csr_array(np.roll(np.eye(ticks), 1, axis=1)) - sp.eye_array(ticks))
    steps = sp.diags_array([1.0, 1.0], offsets=[-1, 1], shape=(length, length))
    path = steps - sp.diags_array(steps.sum(axis=1))
    turns = speed * (1 - np.exp(2j * np.pi * np.arange(ticks) / ticks))
    waves = 2 - 2 * np.cos(np.pi * np.arange(length) / length)
    rates = np.array([turn + wave for turn, wave in itertools.product(turns, waves)])
    return sp.kronsum(ring, path, "csr"), rates[1:]
