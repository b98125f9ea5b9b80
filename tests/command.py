"""The command, run in this process."""

import contextlib
import io
import sys
from dataclasses import dataclass
from unittest.mock import patch

from coarsegrain.cli import main


@dataclass
class Outcome:
    status: int
    out: str
    err: str


def command(*arguments):
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    with (
        patch.object(sys, "argv", ["coarsegrain", *map(str, arguments)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as exit:
            status = exit.code
    out.seek(0)
    return Outcome(status, out.read(), err.getvalue())
