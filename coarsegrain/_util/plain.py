"""Values in JSON's terms."""

import math
from collections.abc import Container, Mapping
from typing import Any

import numpy as np

_ALREADY_PLAIN = {int, str, bool, type(None)}


def plain(value: Any) -> Any:
    """The value as JSON holds it. A complex number becomes text like `-0.3+0.5j`; NaN and infinity, None."""
    if type(value) in _ALREADY_PLAIN:
        return value
    if type(value) is float:
        return value if math.isfinite(value) else None
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind in "fc":  # a long double has no Python counterpart
            value = value.astype(float if value.dtype.kind == "f" else complex)
        is_plain = value.dtype.kind in "iub" or (value.dtype.kind == "f" and np.isfinite(value).all())
        return value.tolist() if is_plain else plain(value.tolist())
    if isinstance(value, Mapping):
        return {_key(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [item if type(item) in _ALREADY_PLAIN else plain(item) for item in value]
    if isinstance(value, complex):
        return plain(value.real) if value.imag == 0 or value != value else f"{value.real!r}{value.imag:+}j"
    if isinstance(value, float):
        return plain(float(value))
    return value if value is None or isinstance(value, int | str) else str(value)


def _key(key: Any) -> str:
    """A lone surrogate, as in the name of a Latin-1 file, is spelt out, because pydantic cannot save it."""
    return str(key).encode(errors="backslashreplace").decode()


def free_key(key: str, taken: Container[str]) -> str:
    """`key`, or if that is taken the first free one of `key_2`, `key_3`, ..."""
    candidate, number = key, 1
    while candidate in taken:
        number += 1
        candidate = f"{key}_{number}"
    return candidate


def beside(own: Mapping[str, Any], others: Mapping[str, Any]) -> dict[str, Any]:
    """Both mappings in one. A key of `others` that `own` has too gets a free name, so nothing is lost."""
    merged = dict(own)
    for key, value in others.items():
        merged[free_key(key, merged.keys() | others.keys()) if key in own else key] = value
    return merged
