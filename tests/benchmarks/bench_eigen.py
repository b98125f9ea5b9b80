"""`cg.eigenpairs` beside SciPy's recipes, CHOLMOD and PRIMME. All start from the same sparse matrix."""

import importlib.util
import multiprocessing
import warnings
from dataclasses import replace
from functools import partial

import numpy as np
import pyamg
import scipy.sparse as sp
import scipy.sparse.linalg as sla
from scipy.sparse.csgraph import connected_components
from scipy.spatial import Delaunay, cKDTree

import coarsegrain as cg
from coarsegrain._util.threads import using_threads
from coarsegrain.io import Load, load
from coarsegrain.linalg.eigen.modes import find_modes
from coarsegrain.linalg.pencil import Selection
from coarsegrain.stages.structure.chains import Generator
from tests.benchmarks.harness import timed
from tests.chains import four_wells
from tests.graphs import DATA, from_edges, grid, planted
from tests.linalg.eigen import families

SIZE = 200_000
TOLERANCE = 1e-5
"""The peers' residual, relative to the eigenvalue that they iterate on. It gives rates right to 1e-6."""
PATIENCE = 3
"""A peer is stopped after this many times our time, or once another peer has beaten it."""
SETTINGS = {
    "laplacian": {"structure": "laplacian"},
    "normalised": {"structure": "generator", "load": {"kind": "counts"}},
    "adjacency": {"structure": "adjacency"},
    "walk": {"structure": "stochastic"},
    "chain": {"structure": "stochastic"},
}


def read(name):
    return load(Load(path=next(DATA.glob(f"*directed/{name}*")))).matrix


def giant(links):
    labels = connected_components(links, directed=False)[1]
    kept = np.flatnonzero(labels == np.bincount(labels).argmax())
    return links[kept][:, kept]


def triangulation(seed):
    corners = Delaunay(np.random.default_rng(seed).random((SIZE, 2))).simplices
    return from_edges(SIZE, corners.ravel(), np.roll(corners, 1, axis=1).ravel()).sign()


def nearest_neighbours(seed, size=SIZE):
    points = np.random.default_rng(seed).random((size, 3))
    neighbours = cKDTree(points).query(points, 11)[1][:, 1:]
    return from_edges(size, np.arange(10 * size) // 10, neighbours.ravel()).sign()


def social(seed):
    return giant(planted(210_000, 1_000_000, 16, 0.8, seed, directed=False, exponent=2.5)[0])


def slow_end(links, kind):
    """The matrix whose lowest eigenvalues are the rates, and its null vector."""
    strengths = links.sum(axis=1)
    matrix = sp.diags_array(strengths) - links
    if kind in ("normalised", "walk"):
        scale = sp.diags_array(strengths**-0.5)
        return sp.csr_array(scale @ matrix @ scale), np.sqrt(strengths)
    return sp.csr_array(matrix), np.ones(len(strengths))


def arpack(links, kind, count):
    if kind == "adjacency":
        if (links[:100] != links[:, :100].T).nnz:
            return -np.sort(-sla.eigs(links, count, which="LR", tol=TOLERANCE / 100, rng=0)[0].real)
        return sla.eigsh(links, count, which="LA", tol=TOLERANCE, rng=0)[0][::-1]
    if kind == "walk":
        scale = sp.diags_array(links.sum(axis=1) ** -0.5)
        values = sla.eigsh(sp.csr_array(scale @ links @ scale), count + 1, tol=TOLERANCE, rng=0)[0]
        return np.sort(1 - values)[1:]
    matrix = slow_end(links, kind)[0]
    # ARPACK's tolerance is relative, so the zero mode has to be moved away from 0.
    return sla.eigsh(matrix + sp.eye_array(links.shape[0]), count + 1, which="SA", tol=1e-7, rng=0)[0][1:] - 1


def shift_invert(links, kind, count):
    if kind == "chain":
        return np.sort(1 - sla.eigs(links.tocsc(), count + 1, sigma=1 + 1e-9, tol=1e-7, rng=0)[0].real)[1:]
    return sla.eigsh(slow_end(links, kind)[0].tocsc(), count + 1, sigma=-1e-8, tol=TOLERANCE, rng=0)[0][1:]


def cholmod(links, kind, count):
    from sksparse.cholmod import cholesky

    matrix = sp.csc_matrix(slow_end(links, kind)[0])
    inverse = sla.LinearOperator(matrix.shape, cholesky(matrix, beta=1e-8, mode="simplicial"), dtype=float)
    return sla.eigsh(matrix, count + 1, sigma=-1e-8, OPinv=inverse, tol=TOLERANCE, rng=0)[0][1:]


def preconditioner(matrix, null, multigrid):
    if not multigrid:
        return sp.diags_array(1 / matrix.diagonal())
    return pyamg.smoothed_aggregation_solver(sp.csr_matrix(matrix), B=null[:, None]).aspreconditioner()


def lobpcg(links, kind, count, least, multigrid):
    matrix, null = slow_end(links, kind)
    start = np.random.default_rng(0).standard_normal((len(null), count))
    inverse = preconditioner(matrix, null, multigrid)
    options = {"M": inverse, "Y": null[:, None], "tol": 1e-4 * least, "maxiter": 5000, "largest": False}
    return np.sort(sla.lobpcg(matrix, start, **options)[0])


def primme(links, kind, count, least, multigrid):
    from primme import eigsh

    if kind == "adjacency":
        return eigsh(links, count, which="LA", tol=TOLERANCE / 10)[0]
    matrix, null = slow_end(links, kind)
    inverse, tolerance = preconditioner(matrix, null, multigrid), 1e-4 * least / matrix.diagonal().max()
    lock = (null / np.linalg.norm(null))[:, None]
    return eigsh(matrix, count, which="SA", tol=tolerance, OPinv=inverse, lock=lock)[0]


def ours(links, kind, count):
    found = cg.eigenpairs(links, count=count, **SETTINGS[kind])
    rates = found.rates.real[:count]
    return rates if kind == "adjacency" else np.sort(rates), found.details["solver"]


def within(seconds, function):
    """The time and value of `function` in a child process, or None if its first call takes too long."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def work():
        warnings.simplefilter("ignore")
        first = timed(function, repeats=1)
        sender.send(first)
        sender.send(min(first[0], timed(function, 2, 2.0)[0]) if first[0] < 2 else first[0])

    child = context.Process(target=work)
    child.start()
    sender.close()
    try:
        if not receiver.poll(seconds):
            return None
        value = receiver.recv()[1]
        return receiver.recv(), value
    finally:
        child.kill()
        child.join()


def race(name, links, kind, count, peers, patience=PATIENCE):
    """A row of the table. A peer counts only if it finds our eigenvalues to 1e-6."""
    seconds, (rates, solver) = timed(partial(ours, links, kind, count), budget=5.0)
    recipes = {
        "ARPACK": arpack,
        "shift-invert": shift_invert,
        "lobpcg + pyamg": partial(lobpcg, least=rates[0], multigrid=True),
        "lobpcg + diagonal": partial(lobpcg, least=rates[0], multigrid=False),
    }
    if importlib.util.find_spec("sksparse"):
        recipes["CHOLMOD"] = cholmod
    if importlib.util.find_spec("primme"):
        recipes["PRIMME"] = partial(primme, least=rates[0], multigrid=False)
        recipes["PRIMME + pyamg"] = partial(primme, least=rates[0], multigrid=True)
    limit, winner, gap, wrong = patience * seconds + 0.5, None, "-", []
    for peer in filter(recipes.__contains__, peers):
        if (outcome := within(limit + 0.2, partial(recipes[peer], links, kind, count))) is None:
            continue
        if (difference := float(np.abs(outcome[1] / rates - 1).max())) > 1e-6:
            wrong.append(f"{peer} ({outcome[0]:.2g} s, by {difference:.0e})")
        elif winner is None or outcome[0] < limit:
            limit, winner, gap = outcome[0], peer, difference
    bounds = ("-", "-") if len(wrong) == len(peers) else (f"over {limit:.1f}", f"over {limit / seconds:.1f}")
    return {
        "input": name,
        "matrix": kind,
        "nodes": links.shape[0],
        "modes": count,
        "our solver": solver,
        "ours (s)": seconds,
        "fastest peer": winner or "none",
        "peer (s)": limit if winner else bounds[0],
        "speed-up": limit / seconds if winner else bounds[1],
        "eigenvalues differ by": gap,
        "other eigenvalues from": ", ".join(wrong) or "-",
    }


# For each kind of graph, the recipes that can win on it. PRIMME and CHOLMOD take part if installed.
PLANAR = ["CHOLMOD", "shift-invert", "PRIMME + pyamg", "lobpcg + pyamg"]
SOLID = ["PRIMME + pyamg", "PRIMME", "ARPACK", "lobpcg + pyamg"]
UNEVEN = ["PRIMME", "lobpcg + diagonal"]
EVEN = ["ARPACK", "PRIMME"]


def roads(seed):
    """Five modes of a road network, beside `eigsh` on a simplicial CHOLMOD factor (scikit-sparse 0.4)"""
    for name in ("road-NY", "road-COL", "road-FLA"):
        yield race(name, read(name), "laplacian", 5, ["CHOLMOD", "shift-invert"], patience=10)


def walks(seed):
    """The five modes of largest modulus of a random walk, beside SciPy"""
    for name in ("road-NY", "road-COL"):
        yield race(name, read(name), "walk", 5, ["shift-invert"], patience=10)
    yield race("power law", social(seed), "walk", 5, ["ARPACK"], patience=10)
    for name in ("Email-Enron", "deezer", "musae_facebook_edges"):
        yield race(name, giant(read(name)), "walk", 5, ["ARPACK"], patience=10)


def hard_chains(seed):
    """Default runs on hard chains, beside the reversible chain on the same links"""
    rng = np.random.default_rng(seed)
    for name, chain, size in [
        ("one-way ring", families.circulant(30_000, {0: 0.3, 1: 0.7})[0], 4),
        ("three blocks coupled at 1e-4", families.coupled_blocks(rng, 10_000, [1e-4] * 3), 3),
        ("gambler's ruin", families.gamblers_ruin(rng, 30_000).matrix, 4),
    ]:
        seconds, twin = (
            timed(partial(cg.coarsen, each, size=size))[0] for each in (chain, families.walk(chain + chain.T))
        )
        yield {
            "input": name,
            "states": chain.shape[0],
            "ours (s)": seconds,
            "reversible (s)": twin,
            "ratio": seconds / twin,
        }


def models(seed):
    """The slowest modes of PRISM's models, beside SciPy's shift-invert `eigs`

    Both sides order and factorise the matrix. SciPy is told where to look and finds right vectors only. The
    eigen step also finds the left ones, to bound its errors, and searches for slower modes that oscillate.
    """
    for path in sorted((DATA / "models").glob("*.npz")):
        generator = sp.csc_array(sp.load_npz(path))
        pencil = Generator().build(load(Load(path=path))).pencil
        for count in (4, 19):
            by_scipy = partial(sla.eigs, generator, count + 1, sigma=1e-3, rng=seed)
            with using_threads():  # as in any run, BLAS keeps to one thread
                # A copy of the pencil has none of the factors that the stationary masses left on it.
                seconds, found = timed(lambda: find_modes(replace(pencil), Selection(count), seed=seed))  # noqa: B023
                peer, (values, _) = timed(by_scipy)
            peer = min(peer, timed(by_scipy)[0])
            yield {
                "model": path.stem,
                "states": generator.shape[0],
                "modes": count,
                "ours (s)": seconds,
                "SciPy (s)": peer,
                "ours / SciPy": seconds / peer,
                "rates differ by": float(
                    np.abs(np.sort(-values.real)[1:] / found.rates.real[:count] - 1).max()
                ),
            }


def large_inputs(seed):
    yield "road-NY", read("road-NY"), "laplacian", PLANAR
    yield "2-D triangulation", triangulation(seed), "laplacian", PLANAR
    yield "3-D grid", grid(58, 59, 60), "laplacian", SOLID
    yield "3-D 10 nearest neighbours", nearest_neighbours(seed), "laplacian", SOLID
    links = social(seed)
    yield "power law", links, "laplacian", UNEVEN
    yield "power law", links, "normalised", EVEN
    yield "power law", links, "adjacency", EVEN
    web = planted(SIZE, 8 * SIZE, 16, 0.8, seed, exponent=2.3)[0]
    yield "directed power law", web, "adjacency", ["ARPACK"]
    yield "four wells, 12 kT", four_wells(450, barrier=12), "chain", ["shift-invert"]


def few_modes(seed):
    """Five modes of each kind of large graph, beside the fastest peer"""
    for name, links, kind, peers in large_inputs(seed):
        yield race(name, links, kind, 5, peers)


def many_modes(seed):
    """Forty modes of each kind of large graph, beside the fastest peer"""
    for name, links, kind, peers in large_inputs(seed):
        yield race(name, links, kind, 40, peers)


def small_graphs(seed):
    """Smaller graphs (of real ones, the largest component), beside the fastest peer"""
    inputs = [
        (name, giant(read(name)), kind, peers)
        for name, kind, peers in [
            ("power.graph", "laplacian", PLANAR),
            ("4elt", "laplacian", PLANAR),
            ("wing", "laplacian", SOLID),
            ("as20graph", "laplacian", ["shift-invert", *UNEVEN]),
            ("Email-Enron", "laplacian", UNEVEN),
            ("Email-Enron", "normalised", EVEN),
            ("Email-Enron", "adjacency", EVEN),
            ("deezer", "normalised", EVEN),
            ("hep-th", "adjacency", ["ARPACK"]),
        ]
    ]
    inputs.append(("3-D 10 nearest neighbours", nearest_neighbours(seed, 10_000), "laplacian", SOLID))
    inputs.append(("four wells, 12 kT", four_wells(100, barrier=12), "chain", ["shift-invert"]))
    yield race("karate", read("karate"), "laplacian", 5, ["shift-invert", "ARPACK"])
    for name, links, kind, peers in inputs:
        for count in (5, 40):
            yield race(name, links, kind, count, peers)


TABLES = [roads, walks, models, hard_chains, few_modes, many_modes, small_graphs]
