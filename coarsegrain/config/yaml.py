"""YAML to plain values, with the line of each key.

Only nodes are composed, so nothing is constructed or evaluated. A scalar becomes a number only where
that loses nothing; pydantic converts the rest, so `1e-3`, `no` and `010` mean what they seem to.
"""

import re
from pathlib import Path
from typing import Any

import yaml

from coarsegrain._util.errors import ConfigError

MOST_BYTES = 4 << 20
MOST_DEPTH = 32
MOST_VALUES = 200_000  # with aliases expanded

Key = tuple[str | int, ...]
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def read_yaml(path: Path) -> tuple[Any, dict[Key, int]]:
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
    except OSError as fault:
        raise ConfigError(f"{path}: cannot read the config: {fault.strerror}") from None
    if len(content) > MOST_BYTES:
        raise ConfigError(
            f"{path}: a config may hold {MOST_BYTES >> 20} MB; move long lists to files of their own"
        )
    return parse_yaml(content, str(path))


def parse_yaml(content: bytes | str, origin: str) -> tuple[Any, dict[Key, int]]:
    lines: dict[Key, int] = {}

    def refuse(mark: Any, cause: str) -> ConfigError:
        return ConfigError(f"{origin}, line {mark.line + 1}: {cause}")

    def value_of(node: yaml.Node, key: Key) -> Any:
        lines.setdefault(key, node.start_mark.line + 1)
        if len(key) > MOST_DEPTH or len(lines) > MOST_VALUES:
            limits = f"{MOST_VALUES:,} values or {MOST_DEPTH} levels"
            raise refuse(
                node.start_mark, f"the config expands past {limits}; use fewer aliases or shorter lists"
            )
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.style else _plain(node.value)
        if isinstance(node, yaml.SequenceNode):
            return [value_of(item, (*key, index)) for index, item in enumerate(node.value)]
        mapping: dict[str, Any] = {}
        for name, item in node.value:
            if not isinstance(name, yaml.ScalarNode):
                raise refuse(name.start_mark, "a key must be a name")
            if name.value in mapping:
                raise refuse(
                    name.start_mark, f"'{name.value}' is also on line {lines[*key, name.value]}; keep one"
                )
            lines[*key, name.value] = name.start_mark.line + 1
            mapping[name.value] = value_of(item, (*key, name.value))
        merged = mapping.pop("<<", [])
        for defaults in merged if isinstance(merged, list) else [merged]:
            if not isinstance(defaults, dict):
                raise refuse(node.start_mark, "'<<' takes a mapping")
            mapping = defaults | mapping
        return mapping

    try:
        depth = 0
        for event in yaml.parse(content, _Loader):  # the composer recurses, so the depth is checked first
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MOST_DEPTH:
                raise refuse(event.start_mark, f"a config may nest {MOST_DEPTH} levels; flatten it")
        root = yaml.compose(content, _Loader)
    except yaml.MarkedYAMLError as fault:
        context = f" {fault.context}" if fault.context else ""
        blanks = _odd_blanks(content.encode() if isinstance(content, str) else content)
        raise refuse(fault.problem_mark, f"not valid YAML: {fault.problem}{context}{blanks}") from None
    except yaml.YAMLError:
        raise ConfigError(f"{origin}: not YAML text; save it as UTF-8") from None
    return (None if root is None else value_of(root, ())), lines


def _odd_blanks(content: bytes) -> str:
    """Blanks that look like spaces in an editor are a common cause, and PyYAML does not name them."""
    if not (found := re.search(rb"(?m)^ *(\t)|\xc2\xa0", content)):
        return ""
    line = content.count(b"\n", 0, found.start()) + 1
    return f"; line {line} has a {'tab' if found[1] else 'no-break space'}, where YAML needs plain spaces"


def _plain(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text):
        return int(text)
    if re.fullmatch(r"-?[0-9]+\.[0-9]+", text) and repr(float(text)) == text:
        return float(text)
    return text


def yaml_text(values: Any) -> str:
    return yaml.dump(values, Dumper=_Quoting, sort_keys=False, default_flow_style=None)


class _Quoting(yaml.SafeDumper):
    """Also quotes the text that `_plain`, which ignores letter case, would take for a word such as null."""


_Quoting.add_representer(
    str,
    lambda dumper, text: dumper.represent_scalar(
        "tag:yaml.org,2002:str", text, "'" if text.lower() in _WORDS else None
    ),
)
