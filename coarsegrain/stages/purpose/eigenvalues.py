"""The purpose of a general matrix, and of spectral coarse graining as it was published."""

from collections.abc import Mapping
from typing import Any

from coarsegrain.core.stages import Purpose


class EigenvaluesPurpose(Purpose):
    """The projected matrix L M Rᵀ, with groups that move the chosen eigenvalues as little as possible."""

    name = "eigenvalues"
    use = "working with the chosen eigenvalues and their eigenvectors, and not with the rest of the spectrum"
    prefers = {"geometry": ["eigen"], "partition": ["energy", "kmeans"], "reduce": ["galerkin"]}
    experiments = ["eigenvalues"]

    def subject(self, findings: Mapping[str, Any]) -> str:
        count, end = len(findings["original"]), findings["kept"]
        eigenvalues = "the eigenvalue" if count == 1 else f"the {count} eigenvalues"
        if end == "both ends":
            return f"{eigenvalues} from both ends of the spectrum"
        if end in ("nearest the given values", "chosen by rank"):
            return f"{eigenvalues} {end}"
        if end.endswith("modulus"):
            return f"{eigenvalues} of {end}"
        adjective = end.removesuffix(" real part")
        return f"the {adjective} eigenvalue" if count == 1 else f"the {count} {adjective} eigenvalues"
