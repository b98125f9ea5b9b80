"""Matrices that are networks in all but form: grounded, negated, or with a few negative links.

A reader calls these general matrices, by their signs and sums. But a thermal model with one cooled node, or a
grid with one series capacitor, is still a network, and its user still wants its slow behaviour.
"""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.run_log import note
from coarsegrain.core.data import FixedNodes, Graph
from coarsegrain.io.assemble import first_signed, tally
from coarsegrain.io.equations import Equations, symmetric_form
from coarsegrain.linalg.algebra import (
    absolute_row_sums,
    diagonal,
    entry_rows,
    magnitudes,
    plus_diagonal,
    product,
    row_sums,
    scaled,
)
from coarsegrain.linalg.blocks import Matrix, sum_rows

FEW_NEGATIVE = 0.05
"""The share of a list's links that may be negative. Grids have under 1%. Networks of friends and foes have a
tenth or more, and nothing flows on those."""
MOST_NEGATIVE_WEIGHT = 0.6
"""Negative links over positive ones, by weight. A poor mesh stays below it, and a centred kernel is near
1."""
MOST_NEGATIVE_GROUND = 0.1
"""The same for the links to ground, beyond the share of the other links. Obtuse and quadratic elements at a
boundary make some negative. A matrix that is shifted downwards, as for a wave, has far more."""
ARITHMETIC = 1e-14
"""Row sums below this share of the diagonal are what is left of an exact 0 after adding up a row."""
ROUNDING = 1e-4
"""Row sums of both signs below this share of the diagonal come from saving few digits. Six digits give
1e-5."""


def as_network(graph: Graph, any_signs: bool = False) -> Graph:
    """The network that a signed matrix stands for, or else `graph` itself.

    With `any_signs`, the entries are known to be the weights of links, however many are negative.
    """
    if not graph.signed or graph.laplacian or graph.matrix.dtype.kind == "c":
        return graph
    centre = diagonal(graph.matrix)
    if centre.any() and (grounded := _as_grounded(graph)):
        return grounded
    if graph.directed:
        return graph
    is_list = "weights" in graph.source
    if centre.any() and not (is_list and centre.min() >= 0) and not any_signs:
        return graph
    positive, negative = sum_rows(graph.matrix, _link_counts) // 2
    if is_list and not positive:
        note(
            "All weights are negative. Their sizes were read as links, and the reduced matrix has their sign."
        )
        return _with_links(graph, scaled(graph.matrix, np.full(graph.size, -1.0)), None, negated=True)
    is_lone = is_list and negative == 1 and positive > 2
    if any_signs or is_lone or negative <= FEW_NEGATIVE * (positive + negative):
        note(
            f"The input was read as a network in which {negative:,} of the links are negative; "
            "load.kind: matrix keeps it as a general matrix."
        )
        return replace(graph, kind="graph", laplacian=True)
    return graph


def as_negated_laplacian(rates: Graph) -> Graph:
    """The network whose Laplacian is the negative of a rate matrix, if it has a symmetric form."""
    links = plus_diagonal(rates.matrix, -diagonal(rates.matrix))
    generator = plus_diagonal(links, -row_sums(links))
    return _as_grounded(replace(rates, matrix=generator, directed=True)) or rates


def is_stiffness(graph: Graph) -> bool:
    """Whether a general matrix has a positive diagonal, and hardly resists a smooth motion.

    Either most of its rows sum to 0, as in elasticity, or no entry off the diagonal is positive, as in
    convection with diffusion and in a normalised Laplacian. Its smallest eigenvalues then matter most.
    """
    if graph.matrix.dtype.kind == "c" or (centre := diagonal(graph.matrix)).min() <= 0:
        return False
    positive, negative = sum_rows(graph.matrix, _link_counts)
    is_mostly_balanced = np.mean(np.abs(row_sums(graph.matrix)) <= ROUNDING * centre) > 0.5
    return bool(is_mostly_balanced or (negative > 0 and positive == 0))


def _as_grounded(graph: Graph) -> Graph | None:
    """If the symmetric form is a Laplacian plus a non-negative diagonal, or the negative of one."""
    form = symmetric_form(graph.matrix, not graph.directed)
    if form is None or (form.masses is not None and graph.node_weights is not None):
        return None
    matrix = form.symmetric
    sign = 1.0 if diagonal(matrix).sum() > 0 else -1.0
    links = _links_of(matrix, sign)
    positive, negative = sum_rows(links, _link_weights)
    sizes = absolute_row_sums(matrix) / 2  # a negative link can cancel the diagonal
    ground = _without_rounding(sign * row_sums(matrix), sizes)
    drained, fed = ground[ground > 0].sum(), -ground[ground < 0].sum()
    if not negative < MOST_NEGATIVE_WEIGHT * positive:
        return None
    if fed > (MOST_NEGATIVE_GROUND + negative / positive) * drained:
        return None
    if negative and _has_several_fields(matrix, sizes):
        return None

    what = "a Laplacian with links to ground" if ground.any() else "a Laplacian"
    note(
        f"The input was read as {what if sign > 0 else f'the negative of {what}'}; "
        "load.kind: matrix keeps it as a general matrix."
    )
    if form.masses is not None:
        note("Its rows had been divided by masses, which were worked out from the matrix.")
        graph = replace(graph, node_weights=form.masses)
    if form.is_fixed.any():
        graph, ground = _with_fixed_nodes(graph, form, sizes, ground)
    return _with_links(graph, links, ground if ground.any() else None, sign < 0)


def _with_fixed_nodes(
    graph: Graph, form: Equations, sizes: np.ndarray, ground: np.ndarray
) -> tuple[Graph, np.ndarray]:
    """The graph with a record of its fixed nodes, and the links to ground (n,) with theirs.

    The number on a fixed node's diagonal has no unit and any sign, and must not pass for the slowest rate.
    So the network gives such a node the rate of a typical one, and the result gets the number back.
    """
    fixed = np.flatnonzero(form.is_fixed)
    masses = np.ones(graph.size) if graph.node_weights is None else graph.node_weights
    is_typical = (sizes > 0) & (masses > 0)
    ground = np.where(form.is_fixed, masses * np.median(sizes[is_typical] / masses[is_typical]), ground)
    if graph.directed:
        note(
            f"The rows of {len(fixed):,} nodes fix their values, and were read as a boundary that is held at "
            "0. Any other value acts as a load on the node's neighbours, which you must add."
        )
    return replace(graph, fixed=FixedNodes(fixed, diagonal(graph.matrix)[fixed])), ground


def _has_several_fields(matrix: Matrix, sizes: np.ndarray) -> bool:
    """Whether each node has two or three unknowns, as its displacements are in elasticity.

    Such a matrix does not resist a uniform change of just one of them, which a network would. The unknowns
    are taken to alternate, or else to come in equal blocks.
    """
    count = len(sizes)
    rows = np.arange(count)
    for fields in (2, 3):
        if count % fields:
            continue
        firsts = np.c_[rows % fields == 0, rows < count // fields].astype(float)
        is_unmoved = np.abs(product(matrix, firsts)) <= ROUNDING * sizes[:, None]
        is_coupled = product(magnitudes(matrix), firsts) * (1 - firsts) > 0
        # Blocks of a network meet only at their seam, whereas fields are coupled everywhere.
        if np.any((is_unmoved & is_coupled).sum(axis=0) > 0.5 * (1 - firsts).sum(axis=0)):
            return True
    return False


def _without_rounding(sums: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The row sums, with 0 for those that rounding explains. It errs both ways, and a real loss only one."""
    shares = sums / np.where(sizes > 0, sizes, np.inf)
    below = -shares[(shares < 0) & (shares > -ROUNDING)]
    return np.where(np.abs(shares) > max(ARITHMETIC, 2 * below.max(initial=0)), sums, 0.0)


def _links_of(matrix: Matrix, sign: float) -> Matrix:
    """The weights of the links of sign · matrix: its entries off the diagonal, negated."""
    off_diagonal = plus_diagonal(matrix, -diagonal(matrix))
    return scaled(off_diagonal, np.full(matrix.shape[0], -sign))


def _with_links(graph: Graph, links: Matrix, ground: np.ndarray | None, negated: bool) -> Graph:
    source = {**graph.source, **tally(links, directed=False)}
    if ground is not None:
        source["grounded"] = int(np.count_nonzero(ground))
    signed = first_signed(links, "graph", graph.nodes)
    return replace(
        graph,
        matrix=links,
        kind="graph",
        directed=False,
        laplacian=True,
        ground=ground,
        negated=negated,
        signed=signed,
        source=source,
    )


def _off_diagonal(block: sp.csr_array, start: int) -> np.ndarray:
    return block.data[block.indices != entry_rows(block, start)]


def _link_counts(block: sp.csr_array, start: int) -> np.ndarray:
    """The numbers of positive and of negative entries off the diagonal."""
    entries = _off_diagonal(block, start)
    return np.array([np.count_nonzero(entries > 0), np.count_nonzero(entries < 0)])


def _link_weights(block: sp.csr_array, start: int) -> np.ndarray:
    """The total sizes of the positive and of the negative entries off the diagonal."""
    entries = _off_diagonal(block, start)
    return np.array([entries[entries > 0].sum(), -entries[entries < 0].sum()])
