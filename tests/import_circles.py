"""An import-linter contract: no chain of imports leads from a file back to itself."""

import numpy as np
import scipy.sparse as sp
from importlinter import Contract, ContractCheck, output
from scipy.sparse.csgraph import connected_components


class NoCircles(Contract):
    """Unlike `acyclic_siblings`, it also sees circles that pass through a package's `__init__.py`."""

    def check(self, graph, verbose):
        files = np.array(sorted(name for name in graph.modules if name.startswith("coarsegrain")))
        imports = [np.isin(files, list(graph.find_modules_directly_imported_by(str(name)))) for name in files]
        _, labels = connected_components(sp.csr_array(np.array(imports)), connection="strong")
        circles = [files[labels == label] for label in np.flatnonzero(np.bincount(labels) > 1)]
        return ContractCheck(kept=not circles, metadata={"circles": circles})

    def render_broken_contract(self, check):
        for circle in check.metadata["circles"]:
            output.print_error(f"These import one another: {', '.join(circle)}", bold=False)
