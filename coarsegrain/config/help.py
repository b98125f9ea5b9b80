"""The help of each option. pydantic would read it as each class is made, which slows every start."""

import ast
import inspect
import textwrap
from contextlib import suppress
from itertools import pairwise

from pydantic import BaseModel


def option_help(model: type[BaseModel]) -> dict[str, str]:
    """For each field that has one, its description or else the string under it."""
    found = {}
    for base in [each for each in reversed(model.__mro__) if getattr(each, "model_fields", None)]:
        with suppress(OSError, TypeError, SyntaxError):  # a class without source
            for pair in pairwise(ast.parse(textwrap.dedent(inspect.getsource(base))).body[0].body):  # type: ignore[attr-defined]
                match pair:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        found[name] = inspect.cleandoc(text)
    texts = {name: field.description or found.get(name) for name, field in model.model_fields.items()}
    return {name: text for name, text in texts.items() if text}
