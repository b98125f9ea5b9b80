"""A component is one frozen pydantic class: its fields are its options and its docstring is its help."""

from collections.abc import Mapping
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, model_serializer, model_validator

from coarsegrain._util.errors import ConfigError
from coarsegrain.core.features import Feature
from coarsegrain.core.registry import components, find, suggestion, unambiguous_name


class Options(BaseModel):
    """A closed, frozen set of options. A string under a field is its help."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        arbitrary_types_allowed=True,
        allow_inf_nan=False,
        defer_build=True,
        coerce_numbers_to_str=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, value: Any) -> Any:
        if not isinstance(value, Mapping):
            return value
        for key in value:
            if key not in cls.model_fields:
                owner = f" of '{name}'" if (name := getattr(cls, "name", "")) else ""
                known = f"choose from {', '.join(cls.model_fields)}" if cls.model_fields else "it takes none"
                hint = suggestion(str(key), cls.model_fields)
                raise ConfigError(f"unknown option '{key}'{owner}{hint}; {known}", str(key))
        return value


class Component(Options):
    """A field typed as a stage's class accepts a name, `{method: name, option: value}` or an instance.

    Wrap such a field in `pydantic.SerializeAsAny`, so that its options are saved.
    """

    stage: ClassVar[str]
    name: ClassVar[str] = ""
    """What a config calls it."""
    needs: ClassVar[frozenset[Feature] | set[Feature]] = frozenset()
    provides: ClassVar[frozenset[Feature] | set[Feature]] = frozenset()
    wants: ClassVar[frozenset[Feature] | set[Feature]] = frozenset()
    """Without these it runs if asked for, but as a default it yields to the next choice, or is left out."""
    needs_on_blocks: ClassVar[frozenset[Feature] | set[Feature]] = frozenset()
    """What it needs beyond `needs`, on a cluster."""
    prefers: ClassVar[Mapping[str, Any]] = {}
    """Defaults that suit it, by config key: a list of choices, best first, or of evaluators to add.
    A key such as `geometry.count` gives a value to an option that is None, if its `wants` are met."""
    blockwise: ClassVar[bool] = False
    """It touches the matrix only through `map_rows` and its kin, so it runs on a cluster."""

    @property
    def label(self) -> str:
        return self.name or type(self).__name__

    def needed(self) -> set[Feature]:
        """`needs`; override where options change it."""
        return set(self.needs)

    def provided(self) -> set[Feature]:
        """`provides`; override where options change it."""
        return set(self.provides)

    def runs_on_blocks(self) -> bool:
        """`blockwise`; override where options change it."""
        return self.blockwise

    @model_validator(mode="wrap")
    @classmethod
    def _choose(cls, value: Any, validate: Any) -> Any:
        """Turn what a config gives for a stage into the component that it names."""
        if isinstance(value, type) and issubclass(value, cls):
            return value()
        if isinstance(value, cls) or "stage" not in vars(cls):  # only a stage's base class declares `stage`
            return validate(value)
        options = dict(value) if isinstance(value, Mapping) else {"method": value}
        if options and "method" not in options:
            # `--set geometry.count=9` means the first geometry that has a `count`.
            best = max(components(cls.stage), key=lambda each: len(options.keys() & each.model_fields))
            if options.keys() & best.model_fields:
                return best.model_validate(options)
        return find(cls.stage, options.pop("method", None)).model_validate(options)

    @model_serializer(mode="wrap")
    def _with_method(self, dump: Any) -> dict[str, Any]:
        return {"method": unambiguous_name(type(self)), **dump(self)}
