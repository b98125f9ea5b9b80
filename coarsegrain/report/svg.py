"""A small SVG canvas. It draws in milliseconds, where a plotting library takes a second to import."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from coarsegrain._util.formatting import xml_safe

INK, MUTED, GRID = "#1f2933", "#616e7c", "#e4e7eb"
PALETTE = ("#2f6fb0", "#d9730d", "#2e8b6a", "#b8487f", "#7a62b5", "#8a6d3b")


@dataclass(frozen=True)
class Figure:
    """A finished picture. Jupyter shows it as it is."""

    title: str
    caption: str
    svg: str

    def save(self, path: str | PathLike[str]) -> None:
        """Write it as an SVG file."""
        Path(path).write_text(self.svg, "utf-8")

    def _repr_svg_(self) -> str:
        return self.svg


class Canvas:
    """Everything goes through ElementTree, so text stays text."""

    def __init__(self, width: int, height: int) -> None:
        self.root = ElementTree.Element("svg", xmlns="http://www.w3.org/2000/svg", role="img")
        style = {
            "font-family": "system-ui, sans-serif",
            "font-size": "12",
            "viewBox": f"0 0 {width} {height}",
        }
        self.root.attrib |= {"width": str(width), "height": str(height), **style}
        self.add("rect", width=width, height=height, fill="white")

    def add(self, tag: str, tip: str = "", **attributes: object) -> ElementTree.Element:
        """Add an element with a tooltip. An underscore in the name of an attribute stands for a hyphen."""
        written = {
            key.replace("_", "-"): f"{v:.2f}" if isinstance(v, float) else str(v)
            for key, v in attributes.items()
        }
        element = ElementTree.SubElement(self.root, tag, written)
        if tip:
            ElementTree.SubElement(element, "title").text = xml_safe(str(tip))
        return element

    def text(self, x: float, y: float, words: str, anchor: str = "middle", **attributes: object) -> None:
        element = self.add(
            "text", "", x=x, y=y, text_anchor=anchor, dy="0.35em", **{"fill": MUTED, **attributes}
        )
        element.text = xml_safe(str(words))

    def label(self, x: float, y: float, words: str) -> None:
        """Text with a white halo, legible on whatever lies beneath."""
        halo: dict[str, Any] = {
            "stroke": "white",
            "stroke_width": 3,
            "paint_order": "stroke",
            "stroke_linejoin": "round",
        }
        self.text(x, y, words, fill=INK, pointer_events="none", **halo)

    def line(self, *points: tuple[float, float], tip: str = "", **attributes: object) -> None:
        self.add("polyline", tip, points=_joined(points), fill="none", **attributes)

    def polygon(self, *points: tuple[float, float], **attributes: object) -> None:
        self.add("polygon", "", points=_joined(points), **attributes)

    def __str__(self) -> str:
        return ElementTree.tostring(self.root, "unicode")


def _joined(points: tuple[tuple[float, float], ...]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
