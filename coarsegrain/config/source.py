"""Settings as the user wrote them, so that an error can point at its line."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from coarsegrain._util.errors import ConfigError
from coarsegrain.config.choice import check
from coarsegrain.config.model import SIZE_KEYS, Config
from coarsegrain.config.yaml import Key, parse_yaml, read_yaml
from coarsegrain.core.paths import located, relative_to, require_outside


@dataclass(frozen=True)
class Settings:
    """A config before it is checked: plain values, from a file, from keywords or from both."""

    values: Mapping[str, Any] = field(default_factory=dict)
    file: Path | None = None
    """The YAML file that they were read from. Its folder is the base of relative paths."""
    lines: Mapping[Key, int] = field(default_factory=dict)
    """The line of each key that still has the value which the file gave it."""

    @classmethod
    def read(cls, file: Path) -> "Settings":
        """The settings in a YAML file."""
        values, lines = read_yaml(file)
        if not isinstance(values, dict):
            raise ConfigError(f"{file}: a config is a mapping such as `load: edges.csv` and `size: 200`")
        return cls(values, file, lines)

    def overridden(self, overrides: Mapping[str, Any], from_file: bool = False) -> "Settings":
        """With each dotted key set. New paths are relative to the working folder, unless `from_file`."""
        values, lines = self.values, dict(self.lines)
        if any(overrides.get(key) is not None for key in SIZE_KEYS):  # a new size replaces an old tolerance
            values = {key: value for key, value in values.items() if key not in SIZE_KEYS}
        for dotted, value in overrides.items():
            is_swept = dotted.startswith("sweep.")  # the keys under `sweep` are themselves dotted
            key = tuple(dotted.split(".", 1) if is_swept else dotted.split("."))
            if self.file and not from_file and _is_path(dotted, value):
                value = str(located(value))
            values = _with(values, key, value)
            lines = {known: line for known, line in lines.items() if known[: len(key)] != key}
        return replace(self, values=values, lines=lines)

    def config(self, sized: bool = True) -> Config:
        """The checked config. Without `sized`, it need not give a size."""
        try:
            with relative_to(self.file.parent.resolve() if self.file else Path()):
                config = Config.model_validate(self.values)
            check(config, sized)
        except ValidationError as faults:
            raise self._explained(faults) from None
        except ConfigError as fault:
            raise self._at((fault.key,), str(fault)) from None
        if self.file and config.output and not config.sweep:
            require_outside(config.output, [self.file])
        return config

    def _explained(self, faults: ValidationError) -> ConfigError:
        """One of pydantic's faults, in the user's terms.

        A union gives a fault for each alternative. The deepest came closest to what was meant, and of those,
        one that objects to the value is more telling than one that objects to its type.
        """
        found = [(self._written(each["loc"]), each) for each in faults.errors()]
        first_setting = found[0][0][:1]
        alike = [(key, fault) for key, fault in found if key[:1] == first_setting]
        key, fault = max(alike, key=lambda pair: (len(pair[0]), not pair[1]["type"].endswith("_type")))
        if cause := fault.get("ctx", {}).get("error"):  # one of our validators raised it
            if option := getattr(cause, "key", ""):
                key = (*key, option)
            return self._at(key, str(cause))
        if fault["type"] == "missing":
            return self._at(key, f"the option '{fault['loc'][-1]}' is required")
        return self._at(key, f"{fault['msg'].removeprefix('Input ')}, not {fault['input']!r:.60}")

    def _written(self, location: Iterable[str | int]) -> Key:
        """The parts of a pydantic location that the user wrote; the rest name types."""
        key: list[str | int] = []
        value: Any = self.values
        for part in location:
            in_list = isinstance(value, list) and isinstance(part, int)
            if in_list or (isinstance(value, Mapping) and part in value):
                key.append(part)
                value = value[part]
        return tuple(key)

    def _at(self, key: Key, cause: str) -> ConfigError:
        """An error that names the file, the line and the key, as far as they are known."""
        dotted = ".".join(map(str, key))
        place = [f"{self.file}, line {self.lines[key]}"] if key and key in self.lines else []
        if self.file and not dotted:
            place = [str(self.file)]
        return ConfigError(": ".join(filter(None, [*place, dotted, cause])), dotted)


def with_input(settings: Settings, data: Any) -> tuple[Settings, Any]:
    """Move a path, or a mapping of `load` options, into the settings. Anything else stays as data."""
    if isinstance(data, str | PathLike):
        return settings.overridden({"load.path": Path(data)}), None
    if isinstance(data, Mapping) and "path" in data:
        return settings.overridden({f"load.{key}": value for key, value in data.items()}), None
    if (
        isinstance(data, list)
        and data
        and all(isinstance(each, str | PathLike) and Path(each).is_file() for each in data)
    ):
        return settings.overridden({"load.path": [Path(each).absolute() for each in data]}), None
    return settings, data


def assignments(texts: Iterable[str]) -> dict[str, Any]:
    """`KEY=VALUE` texts as a mapping, each value read as YAML."""
    found = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not equals or not all(key.strip().split(".")):
            raise ConfigError(f"--set {text}: write KEY=VALUE, as in --set geometry.count=9")
        found[key.strip()] = parse_yaml(value, f"--set {key}")[0]
    return found


def _is_path(dotted: str, value: Any) -> bool:
    if isinstance(value, Path) or (isinstance(value, str) and dotted == "output"):
        return True
    return isinstance(value, str) and bool(Path(value).suffix) and len(value) < 255 and Path(value).is_file()


def _with(values: Mapping[str, Any], key: tuple[str, ...], value: Any) -> dict[str, Any]:
    """A copy of `values` with one nested key set.

    A section may be written as its main value alone, as `partition: kmeans` or `load: edges.csv`. Setting an
    option keeps that value. Setting the main value keeps the options, unless they were another method's.
    """
    name, inner_key = key[0], key[1:]
    old: Any = values.get(name)
    main = "path" if name == "load" else "method"
    if inner_key:
        value = _with(_as_mapping(old, main), inner_key, value)
    elif isinstance(old, Mapping) and isinstance(value, str | Path):
        keeps_options = name == "load" or old.get(main, value) == value
        if keeps_options:
            value = {**old, main: value}
    return {**values, name: value}


def _as_mapping(section: Any, main: str) -> Mapping[str, Any]:
    if section is None:
        return {}
    if isinstance(section, Mapping):
        return section
    if not isinstance(section, BaseModel):
        return {main: section}
    options = dict(section)
    if hasattr(section, "name"):  # a component
        options[main] = section.name
    return options
