"""`coarsegrain plugins`: every component, its provider and its options, read from the classes."""

import inspect
import json
import textwrap
from collections.abc import Iterator
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from coarsegrain._util.errors import InputError
from coarsegrain.config.help import option_help
from coarsegrain.config.model import Config
from coarsegrain.core.component import Component
from coarsegrain.core.registry import PROJECT, is_built_in, registry, suggestion
from coarsegrain.io import Load
from coarsegrain.stages.partition.constraints import Constraints

WIDTH = 100
"""The characters in a line, which fit a wide terminal."""
_TYPE_WORDS = {
    "int": "integer",
    "float": "number",
    "complex": "number",
    "str": "text",
    "bool": "true or false",
    "Path": "path",
}
_HEADINGS = {"load": "load.format", "distance": "geometry.distance", "solver": "geometry.solver"}


def overview() -> str:
    """A line for each component, under its stage, and the plugins that failed to load."""
    lines, last_stage = [], None
    for stage, provider, component in _entries():
        if stage != last_stage:
            lines.append(f"{_HEADINGS.get(stage, stage)}:")
        last_stage = stage
        lines.append(f"  {component.name:<21}{provider:<24}{', '.join(component.model_fields)}".rstrip())
    lines += [f"failed to load {provider}: {cause}" for provider, cause in registry().faults.items()]
    return "\n".join([*lines, "", "`coarsegrain plugins NAME` describes one."])


def described(name: str) -> str:
    """The components of that name, stage or provider."""
    paragraphs = []
    for stage, provider, component in _entries():
        if name in (stage, provider, component.name):
            lines = [f"{_HEADINGS.get(stage, stage)}: {component.name}  (from {provider})"]
            lines += [_filled(paragraph, 2) for paragraph in _help(component)]
            for option, kind, default, meaning in _options(component):
                lines += [f"  {option}: {kind}{f' [{default}]' if default else ''}", _filled(meaning, 6)]
            paragraphs.append("\n".join(filter(None, lines)))
    if name in registry().faults:
        raise InputError(f"{name} failed to load: {registry().faults[name]}")
    if not paragraphs:
        hint = suggestion(name, [component.name for *_, component in _entries()])
        raise InputError(f"no component is called '{name}'{hint}; `coarsegrain plugins` lists them")
    return "\n\n".join(paragraphs)


def reference() -> str:
    """The built-ins as a Markdown page."""
    blocks = ["# Reference", "Written by `coarsegrain plugins --markdown` from the components themselves."]
    for heading, model in (("Top-level keys", Config), ("load", Load), ("constraints", Constraints)):
        blocks += [f"## {heading}", _table(model)]
    for stage, provider, component in _entries():
        if provider == PROJECT:
            if (heading := f"## {_HEADINGS.get(stage, stage)}") not in blocks:
                blocks.append(heading)
            blocks += [f"### `{component.name}`", *_help(component), _table(component)]
    return "\n\n".join(filter(None, blocks))


def _entries() -> Iterator[tuple[str, str, Any]]:
    for stage, named in registry().components.items():
        for providers in named.values():
            for provider, component in providers.items():
                yield stage, PROJECT if is_built_in(provider) else provider, component


def _help(component: Any) -> list[str]:
    paragraphs = [" ".join(each.split()) for each in inspect.cleandoc(component.__doc__ or "").split("\n\n")]
    needs = sorted(need.meaning for need in component.needs)
    return paragraphs + ([f"Needs {'; '.join(needs)}."] if needs else [])


def _options(model: Any) -> Iterator[tuple[str, str, str, str]]:
    """The name, the types, the default and the help of each option, as text."""
    meanings = option_help(model)
    for option, field in model.model_fields.items():
        value = None if field.is_required() else field.get_default(call_default_factory=True)
        if isinstance(value, Component):
            default = value.name
        elif isinstance(value, str | int | float) or (isinstance(value, list | tuple) and value):
            default = json.dumps(value, default=str).strip('"')
        else:
            default = "required" if field.is_required() else ""
        kinds = " or ".join(dict.fromkeys(_kinds(field.annotation)))
        meaning = " ".join(meanings.get(option, "").split())
        yield option, kinds, default, meaning


def _kinds(annotation: Any) -> list[str]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return [f"`{each}`" for each in arguments]
    if origin is Annotated:
        return _kinds(arguments[0])
    if origin in (Union, UnionType):
        return [kind for each in arguments if each is not NoneType for kind in _kinds(each)]
    name = getattr(origin or annotation, "__name__", "")
    if name in ("list", "tuple", "Sequence"):
        return ["list"]
    if name == "dict" or hasattr(annotation, "model_fields"):
        return ["name or mapping" if hasattr(annotation, "stage") else "mapping"]
    return [_TYPE_WORDS.get(name, "value")]


def _table(model: Any) -> str:
    rows = [(f"`{option}`", *rest) for option, *rest in _options(model)]
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows]
    return "\n".join(["| Option | Type | Default | Meaning |", "|---|---|---|---|", *lines]) if rows else ""


def _filled(text: str, indent: int) -> str:
    return textwrap.fill(text, WIDTH, initial_indent=" " * indent, subsequent_indent=" " * indent)
