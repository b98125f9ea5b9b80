"""The few lines that end a run."""

import textwrap
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from coarsegrain._util.formatting import percent, printable
from coarsegrain.core.verdict import headline

FITTED = "The method aimed at the fitted figures, so they can lower the grade but never raise it."
GRADE_MEANINGS = {
    "Faithful": "In a test beside the full model it agreed closely, so it can stand in for it there.",
    "Close": "In a test beside the full model it agreed well enough for estimates, not for exact figures.",
    "Rough": "In a test beside the full model it showed the overall pattern, but its figures were off.",
    "Coarse": "In a test beside the full model it was far off, so do not rely on its figures.",
    "Ungraded": "The test for that did not run, so it is not known how well the model does it.",
}
WIDTH = 100
"""The characters in a line, which fit a wide terminal."""


def opening(verdict: Mapping[str, Any]) -> str:
    """What the model is for and what its grade means, in plain words. Empty if no purpose was saved."""
    if not verdict.get("use"):
        return ""
    return f"The small model is meant for {verdict['use']}. {GRADE_MEANINGS[verdict['grade']]}"


def summary(report: Mapping[str, Any]) -> str:
    """The text that the command prints for a result's `report`: the verdict, then how the run went."""
    return "\n".join(map(printable, _verdict_lines(report["verdict"]) + account(report)))


def _verdict_lines(verdict: Mapping[str, Any]) -> list[str]:
    rows = [
        (
            str(check["question"]),
            percent(check["figure"], check.get("resolution", 0)),
            check["grade"] + " (fitted)" * bool(check["fitted"]),
        )
        for check in verdict["checks"]
    ]
    left, right = (max((len(row[column]) for row in rows), default=0) for column in (0, 1))
    lines = [f"  {question:<{left}}  {figure:>{right}}  {grade}" for question, figure, grade in rows]
    sentences = textwrap.wrap(opening(verdict), WIDTH, initial_indent="  ", subsequent_indent="  ")
    return [f"Verdict  {headline(verdict)}", *sentences, *lines]


def account(report: Mapping[str, Any]) -> list[str]:
    """What was read, chosen and found."""
    share = report["partition"]["largest_share"]
    lines = [
        f"Read     {input_line(report['input'])}",
        f"Chose    {chosen_line(report)}",
        f"Reduced  to {report['size']:,} groups in {sum(report['seconds'].values()):.2f} s; "
        f"the largest holds {share:.1%} of the nodes",
        *report["findings"],
    ]
    if others := report["verdict"].get("other_purposes"):
        lines.append(f"Also     fits the purposes {', '.join(others)}")
    if len(report["curve"]) > 1:
        points = ", ".join(f"{point['size']:,}: {percent(point['error'])}" for point in report["curve"])
        lines.append(f"Error by size  {points}")
    return lines + [f"Note     {sentence}" for sentence in report["notes"]]


def chosen_line(report: Mapping[str, Any]) -> str:
    return ", ".join(f"{stage} {name}" for stage, name in report["chosen"].items())


def input_line(facts: Mapping[str, Any]) -> str:
    parts = [f"{facts['nodes']:,} nodes"]
    parts += [
        f"{facts[key]:,} {key.replace('_', '-')}"
        for key in ("edges", "duplicates", "self_loops")
        if facts.get(key)
    ]
    kind = facts["kind"]
    parts.append(f"{'directed' if facts['directed'] else 'undirected'} graph" if kind == "graph" else kind)
    how = [facts.get("format"), _how_read(facts)]
    origin = input_name(facts) + (f" ({'; '.join(filter(None, how))})" if any(how) else "")
    return f"{origin}: {', '.join(parts)}"


def input_name(facts: Mapping[str, Any]) -> str:
    return PurePath(str(facts["path"])).name if facts.get("path") else "data"


def _how_read(facts: Mapping[str, Any]) -> str | None:
    """Which columns were used and as what, and whether the weights are strengths or lengths."""
    columns, meaning = facts.get("columns") or {}, facts.get("weights")
    if "state" in columns:
        return f"column {columns['state']} as the states"
    if "source" in columns:
        ends = f"columns {columns['source']} and {columns['target']} as the ends"
        if columns.get("weight") is None:
            return f"{ends}, no weights"
        return f"{ends}, {columns['weight']} as {meaning or 'the weights'}"
    return meaning and f"{facts.get('key') or 'weights'} as {meaning}"
