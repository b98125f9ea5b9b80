"""Matrices that are networks in all but form: grounded, negated, or with a few negative links.

A reader calls these general matrices, by their signs and sums. But a thermal model with one cooled node, or a
grid with one series capacitor, is still a network, and its user still wants its slow behaviour.
"""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.run_log import note
from coarsegrain.core.data import Graph
from coarsegrain.io.assemble import first_signed, tally
from coarsegrain.linalg.algebra import (
    diagonal,
    entry_rows,
    magnitudes,
    plus_diagonal,
    product,
    row_sums,
    scaled,
)
from coarsegrain.linalg.blocks import Matrix, sum_rows, transposed
from coarsegrain.linalg.symmetry import asymmetry

FEW_NEGATIVE = 0.05
"""The share of a list's links that may be negative. Grids have under 1%. Networks of friends and foes have a
tenth or more, and nothing flows on those."""
MOST_NEGATIVE_WEIGHT = 0.6
"""Negative links over positive ones, by weight. A poor mesh stays below it, and a centred kernel is near
1."""
MOST_NEGATIVE_GROUND = 0.1
"""The same for the links to ground, which an obtuse element at a boundary makes negative. A matrix that is
shifted downwards, as for a wave, has far more."""
ARITHMETIC = 1e-14
"""Row sums below this share of the diagonal are what is left of an exact 0 after adding up a row."""
ROUNDING = 1e-4
"""Row sums of both signs below this share of the diagonal come from saving few digits. Six digits give
1e-5."""


def as_network(graph: Graph, any_signs: bool = False) -> Graph:
    """The network that a signed, symmetric matrix stands for, or else `graph` itself.

    With `any_signs`, the entries are known to be the weights of links, however many are negative.
    """
    if not graph.signed or graph.laplacian or graph.directed or graph.matrix.dtype.kind == "c":
        return graph
    centre = diagonal(graph.matrix)
    if centre.any() and (grounded := _as_grounded(graph, centre)):
        return grounded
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
    """The network whose Laplacian is the negative of a symmetric rate matrix. Any other stays as it is."""
    if asymmetry(rates.matrix, transposed(rates.matrix)) > 1e-12:
        return rates
    links = _links_of(rates.matrix, -1.0)
    return _with_links(replace(rates, directed=False, transposed=False), links, None, negated=True)


def is_stiffness(graph: Graph) -> bool:
    """Whether a general matrix is symmetric, with a positive diagonal, and most of its rows sum to 0.

    Such a matrix, as from elasticity, does not resist a uniform motion. Its smallest eigenvalues matter most.
    """
    if graph.directed or graph.matrix.dtype.kind == "c":
        return False
    centre = diagonal(graph.matrix)
    return bool(centre.min() > 0 and np.mean(np.abs(row_sums(graph.matrix)) <= ROUNDING * centre) > 0.5)


def _as_grounded(graph: Graph, centre: np.ndarray) -> Graph | None:
    """If the matrix is a Laplacian plus a non-negative diagonal, or the negative of one."""
    sign = 1.0 if centre.sum() > 0 else -1.0
    links = _links_of(graph.matrix, sign)
    positive, negative = sum_rows(links, _link_weights)
    sizes = row_sums(magnitudes(graph.matrix)) / 2  # a negative link can cancel the diagonal
    ground = _without_rounding(sign * row_sums(graph.matrix), sizes)
    drained, fed = ground[ground > 0].sum(), -ground[ground < 0].sum()
    if not negative < MOST_NEGATIVE_WEIGHT * positive or fed > MOST_NEGATIVE_GROUND * drained:
        return None
    if negative and _has_several_fields(graph.matrix, sizes):
        return None
    what = "a Laplacian with links to ground" if ground.any() else "a Laplacian"
    note(
        f"The input was read as {what if sign > 0 else f'the negative of {what}'}; "
        "load.kind: matrix keeps it as a general matrix."
    )
    return _with_links(graph, links, ground if ground.any() else None, sign < 0)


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
