"""How faithful a reduction is, in plain words."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from coarsegrain._util.formatting import percent

GRADES = (("Faithful", "good"), ("Close", "good"), ("Rough", "fair"), ("Coarse", "poor"))
# The figures up to which a reduction earns each of the first three grades.
CHAPMAN_KOLMOGOROV_LIMITS = (0.02, 0.05, 0.15)
SHIFT_LIMITS = (0.01, 0.1, 1.0)
UNEXPLAINED_LIMITS = (0.05, 0.25, 0.75)


@dataclass(frozen=True)
class Verdict:
    word: str
    tone: str
    sentence: str
    advice: str


def verdict(report: Mapping[str, Any]) -> Verdict:
    error, kept = report["error"], report["geometry"].get("count")
    advice = "More groups would do better; tolerance finds the size for an accuracy."
    if (curves := report.get("kinetics", {}).get("chapman_kolmogorov")) and curves["error"] is not None:
        error, limits = curves["error"], CHAPMAN_KOLMOGOROV_LIMITS
        sentence = (
            "The small chain's predictions of where a walker goes differ from the full chain's "
            f"by {percent(error)} of the probability."
        )
        advice = "More groups, or a longer lag, would do better."
    elif kept is None:
        limits = UNEXPLAINED_LIMITS
        sentence = f"The {report['error_meaning']} is {percent(error)}."
    elif error is None:
        limits = SHIFT_LIMITS
        sentence = "The reduced matrix has no counterpart for some of the kept eigenvalues."
    else:
        limits = SHIFT_LIMITS
        subject = (
            "The kept eigenvalue moves by" if kept == 1 else f"The {kept} kept eigenvalues move by at most"
        )
        sentence = (
            f"{subject} {percent(error)}." if kept else "The input has no non-trivial eigenvalue to keep."
        )
    word, tone = GRADES[sum(error is None or error > limit for limit in limits)]
    if not report.get("structure", {}).get("holds", True):
        tone = "poor" if tone == "poor" else "fair"
        advice = "The reduced matrix breaks a rule of its structure; see the measurements."
    return Verdict(word, tone, sentence, "" if tone == "good" else advice)
