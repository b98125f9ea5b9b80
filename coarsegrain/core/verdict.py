"""The verdict on a reduction: a short list of questions, each answered by a figure and graded."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from coarsegrain.core.features import Feature

GRADES = ("Faithful", "Close", "Rough", "Coarse")
UNGRADED = "Ungraded"


@dataclass(frozen=True)
class Check:
    """One question of the verdict."""

    question: str
    """In the user's terms, such as "How far do the slow modes move?"."""
    figure: float | None
    """A share, shown in per cent. None, NaN or infinity, for what the reduction lost, grades as Coarse."""
    limits: tuple[float, float, float]
    """The figures that just earn Faithful, Close and Rough. They fall where a larger figure is better."""
    fitted: bool = False
    """The method aimed at this figure, so it proves nothing: it can lower the grade, and never raises it."""
    fitted_by: Feature | None = None
    """The figure is `fitted` if a stage of the run provides this feature."""
    resolution: float = 0.0
    """How far the figure may be off. It is shown only to the digits that hold."""

    @property
    def grade(self) -> str:
        if self.figure is None:
            return GRADES[-1]
        sign = 1 if self.limits[0] <= self.limits[-1] else -1
        return GRADES[sum(not sign * self.figure <= sign * limit for limit in self.limits)]


def verdict(checks: Iterable[Check], tested: bool = True) -> dict[str, Any]:
    """The report's `verdict`. Its grade is the worst among the checks, provided that the model was `tested`.

    It was, if the purpose's experiment gave a figure that was not fitted.
    """
    rows = [
        {"question": check.question, "figure": check.figure, "grade": check.grade, "fitted": check.fitted}
        | ({"resolution": check.resolution} if check.resolution else {})
        for check in checks
    ]
    grades = [str(row["grade"]) for row in rows] if tested else []
    return {"grade": max(grades, key=GRADES.index, default=UNGRADED), "checks": rows}


def headline(verdict: Mapping[str, Any]) -> str:
    """Such as "Faithful for diffusion". A result that was saved without a purpose has the grade alone."""
    return f"{verdict['grade']} for {verdict['subject']}" if "subject" in verdict else verdict["grade"]
