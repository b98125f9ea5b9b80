"""The help of each option. pydantic would read it as each class is made, which slows every start."""

import ast
import inspect
import textwrap
from itertools import pairwise

from pydantic import BaseModel


def option_help(model: type[BaseModel]) -> dict[str, str]:
    """For each field that has one, its description or else the string under it."""
    found: dict[str, str] = {}
    for base in reversed(model.__mro__):
        if getattr(base, "model_fields", None):
            found |= _strings_under_fields(base)
    texts = {name: field.description or found.get(name) for name, field in model.model_fields.items()}
    return {name: text for name, text in texts.items() if text}


def _strings_under_fields(model: type) -> dict[str, str]:
    try:
        definition = ast.parse(textwrap.dedent(inspect.getsource(model))).body[0]
    except (OSError, TypeError, SyntaxError):  # a class without source
        return {}
    found = {}
    for statements in pairwise(getattr(definition, "body", [])):
        match statements:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                found[name] = inspect.cleandoc(text)
    return found
