"""The colours of a map: by a node attribute, or else so that neighbouring groups differ."""

from dataclasses import dataclass

import numpy as np

from coarsegrain._util.errors import InputError
from coarsegrain._util.formatting import shortened
from coarsegrain.report.attributes import coordinates, is_numeric, means
from coarsegrain.report.groups import Groups

HUES = ("#4e86c6", "#ee9b3f", "#4fa97f", "#d9627a", "#9678c8", "#d4bd3c", "#56b8cc", "#a9795a", "#9fc25c")
RAMP = ("#f3e58a", "#a5d18c", "#54b3a4", "#3b83b5", "#494c9c")
GREY = "#b8c0c9"
_LEAST_LEAD = 0.05
"""An attribute colours the map only if it gains this share of the nodes (see `_lead`). At 0, chance would."""


@dataclass(frozen=True, eq=False)
class Colouring:
    """The colours of m groups, and the attribute that they show, if any."""

    fills: np.ndarray
    """(m,) a colour for each group."""
    attribute: str | None = None
    legend: tuple[tuple[str, str], ...] = ()
    """Colours, and what each means."""


def heading(key: str) -> str:
    """A table without a header calls its columns by their numbers."""
    return f"column {key}" if key.isdigit() else shortened(key, 30)


def telling_attributes(groups: Groups) -> list[str]:
    """The categorical attributes that are not names, those that colour the groups best first."""
    keys = [key for key, each in groups.categories.items() if len(each.values) > 2 and not each.are_distinct]
    return sorted(keys, key=lambda key: -_lead(groups, key))


def colouring(groups: Groups, key: str | None) -> Colouring | None:
    """By this attribute, or by the one that the groups follow best. None if they follow none."""
    if key is not None and key not in groups.attributes:
        known = f"choose from {', '.join(groups.attributes)}" if groups.attributes else "see load.nodes"
        raise InputError(f"there is no node attribute {key!r} to colour by; {known}")
    if key is None:
        places = coordinates(groups.attributes)
        numeric = [
            key
            for key, values in groups.attributes.items()
            if is_numeric(values) and not (places and key in (places.across, places.up))
        ]
        followed = [key for key in telling_attributes(groups) if _lead(groups, key) > _LEAST_LEAD]
        followed += [key for key in numeric if _is_followed(groups.attributes[key], groups.labels)]
        if not followed:
            return None
        key = followed[0]
    return _by_category(groups, key) if key in groups.categories else _by_mean(groups, key)


def by_neighbours(size: int, drawn: np.ndarray, places: np.ndarray) -> Colouring:
    """Each drawn group in turn takes the hue whose nearest use is farthest away."""
    fills, nearest = np.full(size, GREY), np.full((len(HUES), len(drawn)), np.inf)
    for index, group in enumerate(drawn):
        hue = nearest[:, index].argmax()
        nearest[hue] = np.minimum(nearest[hue], np.hypot(*(places - places[index]).T))
        fills[group] = HUES[hue]
    return Colouring(fills)


def _commonest(groups: Groups, key: str) -> tuple[np.ndarray, np.ndarray]:
    """The codes that get a hue, and for each the number of nodes that it would describe rightly."""
    winners, shares = groups.majorities[key]
    with_value = np.bincount(groups.labels, groups.categories[key].codes > 0)
    right = np.bincount(winners, np.nan_to_num(shares) * with_value)
    codes = np.argsort(-right, kind="stable")[: min(len(HUES), np.count_nonzero(right))]
    return codes, right[codes]


def _lead(groups: Groups, key: str) -> float:
    """The share of the nodes that the map would colour rightly, beyond what one colour for all would."""
    codes = groups.categories[key].codes
    return float(_commonest(groups, key)[1].sum() - np.bincount(codes)[1:].max(initial=0)) / len(codes)


def _is_followed(values: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the groups explain half of its variance, and it is not a serial number."""
    given = np.isfinite(values)
    if not given.any() or (values.dtype.kind != "f" and len(np.unique(values)) == len(values)):
        return False
    return bool(np.var(means(values, labels)[labels[given]]) > np.var(values[given]) / 2 > 0)


def _by_category(groups: Groups, key: str) -> Colouring:
    values, codes = groups.categories[key].values, _commonest(groups, key)[0]
    hues = np.full(len(values), GREY)
    hues[codes] = HUES[: len(codes)]
    fills = hues[groups.majorities[key][0]]
    legend = [(hues[code], shortened(str(values[code]), 24)) for code in codes]
    if (fills == GREY).any():
        legend.append((GREY, "other or none"))
    return Colouring(fills, key, tuple(legend))


def _by_mean(groups: Groups, key: str) -> Colouring:
    values = means(groups.attributes[key], groups.labels)
    if not (given := np.isfinite(values)).any():
        return Colouring(np.full(len(values), GREY), key)
    bounds = np.linspace(values[given].min(), values[given].max(), len(RAMP) + 1)
    fills = np.where(given, np.array(RAMP)[np.searchsorted(bounds[1:-1], values)], GREY)
    legend = [(hue, f"{bounds[step]:.4g} to {bounds[step + 1]:.4g}") for step, hue in enumerate(RAMP)]
    return Colouring(fills, key, tuple(legend))
