"""`report.html`, and the card that Jupyter shows."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from coarsegrain._util.formatting import percent, shortened, xml_safe
from coarsegrain.core.verdict import headline
from coarsegrain.report.colouring import heading, telling_attributes
from coarsegrain.report.groups import Groups
from coarsegrain.report.summary import FITTED, account, chosen_line, input_line, input_name, opening
from coarsegrain.report.svg import Figure

MOST_GROUPS_LISTED, MOST_MEMBERS_LISTED, MOST_CONFIG_CHARACTERS = 200, 6, 20_000
"""These keep the page small. The folder's other files have everything."""
MOST_ATTRIBUTES_LISTED = 2
"""More would make the table of groups too wide."""


def page(report: Mapping[str, Any], groups: Groups, figures: Mapping[str, Figure], config: str) -> str:
    """The whole page as one HTML text, with its figures inline. `config` is the YAML of the run."""
    shown = telling_attributes(groups)[:MOST_ATTRIBUTES_LISTED]
    rows = [
        {
            "group": group,
            "name": shortened(str(groups.names[group]), 60),
            "size": groups.counts[group],
            "mass": format(groups.masses[group], ",.0f" if groups.masses[group] >= 1000 else ".4g"),
            "majorities": [groups.majority(key, group) for key in shown],
            "members": groups.listed(group, MOST_MEMBERS_LISTED),
        }
        for group in np.argsort(-groups.masses, kind="stable")[:MOST_GROUPS_LISTED]
    ]
    if len(config) > MOST_CONFIG_CHARACTERS:
        config = config[:MOST_CONFIG_CHARACTERS] + "\n# config.yaml has the rest"
    return _template("page.html").render(
        report=report,
        name=input_name(report["input"]),
        read=input_line(report["input"]),
        lines=", ".join(
            f"{kind} {count:,}" for kind, count in report["input"].get("lines", {}).items() if count
        ),
        chosen=chosen_line(report),
        figures=figures,
        groups=rows,
        attributes=[heading(key) for key in shown],
        weighted=not np.array_equal(groups.masses, groups.counts),
        config=config,
    )


def card(report: Mapping[str, Any]) -> str:
    """The verdict and the summary, as a fragment of HTML."""
    return _template("card.html").render(report=report, account="\n".join(account(report)))


@cache
def _template(name: str) -> Any:
    import jinja2  # slow to import, and a run without a page needs none

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if hasattr(value, "__html__") else xml_safe(str(value)),
    )
    helpers = {"count": "{:,}".format, "percent": percent, "headline": headline, "opening": opening}
    return templates.get_template(name, globals={**helpers, "FITTED": FITTED})
