"""Default runs on seeded draws from many families, against their references.

`python -m tests.linalg.eigen.test_differential 2000` runs that many cases, and lists those that fail.
"""

import sys
import warnings

import numpy as np
import pytest

import coarsegrain as cg
from tests.linalg.eigen.families import FAMILIES, rates_below

CASES = 4 * len(FAMILIES)


def drawn(number):
    """A case, a count of modes and a size. Some rounds are large enough for the sparse solvers."""
    turn, place = divmod(number, len(FAMILIES))
    rng = np.random.default_rng(number)
    n = rng.integers(270, 400) if turn == 3 or turn % 10 == 9 else rng.integers(9, 90)
    return list(FAMILIES.values())[place](rng, int(n)), int(rng.integers(1, 6)), int(rng.integers(2, 9))


def assert_leading(case, values):
    """They are eigenvalues, and none outranks them."""
    scale = np.maximum(abs(values), 1e-6 * abs(case.values).max())
    assert np.all(abs(values[:, None] - case.values).min(axis=1) <= 1e-6 * scale), "not eigenvalues"
    score = {"stochastic": lambda v: -abs(v), "laplacian": np.real}.get(case.structure, lambda v: -v.real)
    assert np.all(abs(score(values) - np.sort(score(case.values))[: len(values)]) <= 1e-6 * scale), (
        "not leading"
    )


def check_modes(number):
    case, count, _ = drawn(number)
    modes = cg.eigenpairs(case.matrix, structure=case.structure, load=case.load, count=count)
    assert len(modes.values) >= count, "left out"
    if case.values is not None:
        assert_leading(case, modes.values)
    for rank in {0, count - 1} if case.values is None else ():
        low, high = modes.rates[rank].real * (1 + np.array([-1e-6, 1e-6])) + [-1e-285, 1e-285]
        below = [rates_below(case.links, case.masses, limit) for limit in (low, high)]
        assert below[0] <= rank < below[1], "not the rate of its rank"


def check_run(number):
    case, _, size = drawn(number)
    structure = {"structure": case.structure} if case.structure == "laplacian" else {}
    result = cg.coarsen(case.matrix, load=case.load, size=size, **structure)
    assert result.report["error"] is not None, "no error"
    assert np.isfinite(result.matrix.data).all()
    if case.values is not None and "eigenvalues" in result.report:
        assert_leading(case, np.array([complex(each) for each in result.report["eigenvalues"]["original"]]))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("number", range(CASES), ids=lambda number: list(FAMILIES)[number % len(FAMILIES)])
def test_a_drawn_case(number):
    check_modes(number)
    if number < len(FAMILIES):
        check_run(number)


if __name__ == "__main__":
    warnings.simplefilter("error")
    failures = 0
    for number in range(int(sys.argv[1])):
        try:
            check_modes(number)
            check_run(number)
        except Exception as failure:
            failures += 1
            print(number, list(FAMILIES)[number % len(FAMILIES)], repr(failure)[:200], flush=True)
    print(f"{failures} of {sys.argv[1]} cases failed")
