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
"""A longer file is no config, and would only be slow to refuse."""
MOST_DEPTH = 32
"""Of nesting. A config needs a few levels, and far more would overflow the parser's stack."""
MOST_VALUES = 200_000
"""Values count with aliases expanded, since a few lines of those can stand for billions."""

Key = tuple[str | int, ...]
"""The way to a value: the names and list positions from the top down."""
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def read_yaml(path: Path) -> tuple[Any, dict[Key, int]]:
    """`parse_yaml` of a file."""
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
    """The dicts, lists and scalars of a YAML text, and the line on which each key stands.

    Raises:
        ConfigError: If it is not valid or too large. The message starts with `origin`.
    """
    reader = _Reader(origin)
    try:
        reader.check_depth(content)  # the composer recurses, so this comes first
        root = yaml.compose(content, _Loader)
    except yaml.MarkedYAMLError as fault:
        context = f" {fault.context}" if fault.context else ""
        blanks = _odd_blanks(content.encode() if isinstance(content, str) else content)
        raise reader.error(fault.problem_mark, f"not valid YAML: {fault.problem}{context}{blanks}") from None
    except yaml.YAMLError:
        raise ConfigError(f"{origin}: not YAML text; save it as UTF-8") from None
    values = None if root is None else reader.value_of(root, ())
    return values, reader.lines


class _Reader:
    """Turns PyYAML's nodes into values, and notes their lines."""

    def __init__(self, origin: str) -> None:
        self.origin = origin
        self.lines: dict[Key, int] = {}

    def error(self, mark: Any, cause: str) -> ConfigError:
        return ConfigError(f"{self.origin}, line {mark.line + 1}: {cause}")

    def check_depth(self, content: bytes | str) -> None:
        depth = 0
        for event in yaml.parse(content, _Loader):
            if isinstance(event, yaml.CollectionStartEvent):
                depth += 1
            elif isinstance(event, yaml.CollectionEndEvent):
                depth -= 1
            if depth > MOST_DEPTH:
                raise self.error(event.start_mark, f"a config may nest {MOST_DEPTH} levels; flatten it")

    def value_of(self, node: yaml.Node, key: Key) -> Any:
        self.lines.setdefault(key, node.start_mark.line + 1)
        if len(key) > MOST_DEPTH or len(self.lines) > MOST_VALUES:
            limits = f"{MOST_VALUES:,} values or {MOST_DEPTH} levels"
            cause = f"the config expands past {limits}; use fewer aliases or shorter lists"
            raise self.error(node.start_mark, cause)
        if isinstance(node, yaml.ScalarNode):
            is_quoted = bool(node.style)
            return node.value if is_quoted else _plain(node.value)
        if isinstance(node, yaml.SequenceNode):
            return [self.value_of(item, (*key, index)) for index, item in enumerate(node.value)]
        return self._mapping(node, key)

    def _mapping(self, node: yaml.Node, key: Key) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for name, item in node.value:
            if not isinstance(name, yaml.ScalarNode):
                raise self.error(name.start_mark, "a key must be a name")
            inner_key = (*key, name.value)
            if name.value in mapping:
                cause = f"'{name.value}' is also on line {self.lines[inner_key]}; keep one"
                raise self.error(name.start_mark, cause)
            self.lines[inner_key] = name.start_mark.line + 1
            mapping[name.value] = self.value_of(item, inner_key)

        merged = mapping.pop("<<", [])  # YAML's merge key gives defaults
        for defaults in merged if isinstance(merged, list) else [merged]:
            if not isinstance(defaults, dict):
                raise self.error(node.start_mark, "'<<' takes a mapping")
            mapping = defaults | mapping
        return mapping


def _odd_blanks(content: bytes) -> str:
    """Blanks that look like spaces in an editor are a common cause, and PyYAML does not name them."""
    if not (found := re.search(rb"(?m)^ *(\t)|\xc2\xa0", content)):
        return ""
    line = content.count(b"\n", 0, found.start()) + 1
    return f"; line {line} has a {'tab' if found[1] else 'no-break space'}, where YAML needs plain spaces"


def _plain(text: str) -> Any:
    """An unquoted scalar. It becomes a number only if that would be written back the same."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text):
        return int(text)
    if re.fullmatch(r"-?[0-9]+\.[0-9]+", text) and repr(float(text)) == text:
        return float(text)
    return text


def yaml_text(values: Any) -> str:
    """Plain values as YAML that `parse_yaml` reads back."""
    return yaml.dump(values, Dumper=_Quoting, sort_keys=False, default_flow_style=None)


class _Quoting(yaml.SafeDumper):
    """Also quotes the text that `_plain`, which ignores letter case, would take for a word such as null."""


def _represent_text(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    style = "'" if text.lower() in _WORDS else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Quoting.add_representer(str, _represent_text)
