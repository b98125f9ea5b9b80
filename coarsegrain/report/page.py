"""`report.html`, and the summary that Jupyter shows."""

from __future__ import annotations

from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2
import numpy as np

from coarsegrain._util.formatting import printable
from coarsegrain.config.yaml import yaml_text
from coarsegrain.report.figures import Members, figures
from coarsegrain.report.summary import chosen_line, input_line, input_name
from coarsegrain.report.verdict import verdict

if TYPE_CHECKING:
    from coarsegrain.output.result import Result

MOST_GROUPS_LISTED, MOST_MEMBERS_LISTED, MOST_CONFIG_CHARACTERS = 200, 10, 20_000


def page(result: Result) -> str:
    report, members = result.report, Members(result)
    groups = [
        {
            "group": group,
            "size": members.counts[group],
            "mass": format(result.masses[group], ",.0f" if result.masses[group] >= 1000 else ".4g"),
            "members": printable(members.listed(group, MOST_MEMBERS_LISTED)),
        }
        for group in np.argsort(-result.masses, kind="stable")[:MOST_GROUPS_LISTED]
    ]
    config = yaml_text(result.config)
    if len(config) > MOST_CONFIG_CHARACTERS:
        config = config[:MOST_CONFIG_CHARACTERS] + "\n# config.yaml has the rest"
    source = Path(__file__).with_name("page.html").read_text("utf-8")
    return jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True).render(
        report=report,
        name=printable(input_name(report["input"])),
        read=printable(input_line(report["input"])),
        chosen=chosen_line(report),
        verdict=verdict(report),
        figures=figures(result, members),
        groups=groups,
        config=config,
        count="{:,}".format,
    )


def card(result: Result) -> str:
    found = verdict(result.report)
    return f"<p><strong>{found.word}.</strong> {escape(found.sentence)}</p><pre>{escape(str(result))}</pre>"
