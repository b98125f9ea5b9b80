"""Putting a reduced matrix back onto the rules of its structure.

A structure may have rules that averaging does not keep, such as a cap on a row's sum. If it writes
`enforced`, the matrix that this gives replaces the reduced one, and the report says how far it moved.
"""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.formatting import percent
from coarsegrain._util.plain import beside
from coarsegrain._util.run_log import note
from coarsegrain.core.blame import blaming, require, title
from coarsegrain.core.data import Reduction
from coarsegrain.linalg.algebra import scaled

ROUNDING = 1e-8
"""A rule holds if it is broken by no more than this, relative to the matrix's scale."""
_UNMOVED = 1e-12
"""A smaller move is rounding, and the matrix is left as it was."""


def enforce_rules(reduction: Reduction) -> Reduction:
    """The reduction with the matrix that its structure asks for, and a record of how far that is.

    The distance is ‖M′ − M‖ / max(‖M‖, ‖M′‖) in the Frobenius norm.
    """
    structure, before, projector = reduction.system.structure, reduction.matrix, reduction.projector
    if before.shape[0] != reduction.partition.size:  # its rows are modes, for which the rules do not speak
        return reduction
    with blaming(structure):
        after = structure.enforced(reduction)
        if after is None:
            return reduction
        valid = sp.issparse(after) and after.shape == before.shape and np.isfinite(after.tocsr().data).all()
        require(valid, structure, f"give a finite sparse matrix of shape {before.shape} from `enforced`")
        broken = dict(structure.violations(reduction))
    after = sp.csr_array(after)
    moved = _norm(after - before) / (max(_norm(before), _norm(after)) or 1.0)
    details = beside({"enforced": {"moved": moved, "violations": broken}}, reduction.details)
    if moved <= _UNMOVED:
        return replace(reduction, details=details)
    note(f"The reduced matrix was moved by {percent(moved)} to keep the rules of {title(structure)}.")
    if projector.weights is not None and reduction.system.pencil.hermitian:
        weighted = scaled(after, projector.weights)
        if _norm(weighted - weighted.conj().T) > ROUNDING * _norm(weighted):
            projector = replace(projector, weights=None)  # it is no longer self-adjoint in them
    return replace(reduction, matrix=after, projector=projector, details=details, enforced=True)


def _norm(matrix: sp.csr_array) -> float:
    return float(np.linalg.norm(matrix.data))
