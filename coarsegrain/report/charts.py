"""Line and dot charts."""

import math
from typing import Any

import numpy as np

from coarsegrain.core.charts import Chart, Style
from coarsegrain.report.svg import GRID, INK, PALETTE, Canvas, Figure

WIDTH, HEIGHT = 480, 300
"""Of a chart, in pixels."""
LEFT, RIGHT, TOP, BOTTOM = 68, WIDTH - 20, 32, HEIGHT - 44
"""The edges of the plot, which leave room for the axes' labels."""
LEGEND_TOP, LEGEND_LINE = 12.0, 15
"""In pixels: where the legend begins, and the height of each of its lines."""
MOST_MARKS = 60
"""A line with more points gets no dots, which would run together."""


class Axis:
    """Maps values to pixels. It turns logarithmic where positive values span more than a factor of 50."""

    def __init__(self, values: np.ndarray, start: float, stop: float, zero: bool = False) -> None:
        values = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
        self.log = bool(values.min() > 0 and values.max() > 50 * values.min())
        if not self.log and zero:
            values = np.append(values, 0)
        low, high = values.min(), values.max()
        if self.log:
            low, high = np.log10(low), np.log10(high)
        is_one_value = high - low <= 1e-9 * abs(high)
        margin = (0.1 * abs(high) or 1.0) if is_one_value else 0.05 * (high - low)
        self.low, self.high = low - margin, high + margin
        self.start, self.stop = start, stop
        self.least_step = 1.0 if (values == values.round()).all() else 0.0

    def __call__(self, values: Any) -> Any:
        scaled = np.log10(values) if self.log else np.asarray(values)
        return self.start + (scaled - self.low) / (self.high - self.low) * (self.stop - self.start)

    def ticks(self) -> list[tuple[float, str]]:
        """The pixel and the text of up to about six round values."""
        if self.log:
            powers = range(
                math.ceil(self.low), math.floor(self.high) + 1, math.ceil((self.high - self.low) / 6)
            )
            return [(self(10.0**p), f"{10.0**p:,g}" if -4 < p < 5 else f"1e{p}") for p in powers]
        rough = max((self.high - self.low) / 6, self.least_step)
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
        values = np.arange(math.ceil(self.low / step), math.floor(self.high / step) + 1) * step
        return [(self(value), f"{value:,.10g}") for value in values.tolist()]


def draw_chart(chart: Chart) -> Figure:
    """The chart as SVG, with its legend along the top."""
    xs = [np.array(each.x, float) for each in chart.series]
    ys = [np.array(each.y, float) for each in chart.series]
    across = Axis(np.concatenate([[], *xs]), LEFT, RIGHT)
    legend = _legend_places(chart)
    top = TOP + max((y for _, y in legend), default=LEGEND_TOP) - LEGEND_TOP
    up = Axis(np.concatenate([[], *ys]), BOTTOM, top, zero=True)
    canvas = Canvas(WIDTH, HEIGHT)
    for pixel, label in up.ticks():
        canvas.line((LEFT, pixel), (RIGHT, pixel), stroke=GRID)
        canvas.text(LEFT - 6, pixel, label, "end", font_size=11)
    for pixel, label in across.ticks():
        canvas.line((pixel, top), (pixel, BOTTOM), stroke=GRID)
        canvas.text(pixel, BOTTOM + 12, label, font_size=11)
    canvas.text((LEFT + RIGHT) / 2, HEIGHT - 10, chart.x_label, fill=INK)
    canvas.text(-(TOP + BOTTOM) / 2, 9, chart.y_label, fill=INK, transform="rotate(-90)")
    for place, (each, x, y) in enumerate(zip(chart.series, xs, ys, strict=True)):
        colour = PALETTE[(place if each.colour is None else each.colour) % len(PALETTE)]
        known = np.isfinite(x) & np.isfinite(y)
        tips = [f"{a:,.6g}, {b:,.6g}" for a, b in zip(x[known], y[known], strict=True)]
        _draw(canvas, each.style, colour, list(zip(across(x[known]), up(y[known]), strict=True)), tips)
        if each.label:
            left, middle = legend[place]
            key = [(left, middle), (left + 14, middle)] if each.style == "line" else [(left + 7, middle)]
            _draw(canvas, each.style, colour, key, ["", ""])
            canvas.text(left + 19, middle, each.label, "start")
    return Figure(chart.title, chart.caption, str(canvas))


def _legend_places(chart: Chart) -> list[tuple[float, float]]:
    """Where each series' entry begins, in pixels. Entries that do not fit the line go on the next."""
    x, y, places = float(LEFT), LEGEND_TOP, []
    for series in chart.series:
        width = 34 + 6.6 * len(str(series.label)) if series.label else 0
        if x + width > WIDTH + 10 and x > LEFT and width:
            x, y = float(LEFT), y + LEGEND_LINE
        places.append((x, y))
        x += width
    return places


def _draw(
    canvas: Canvas, style: Style, colour: str, points: list[tuple[float, float]], tips: list[str]
) -> None:
    if style in ("line", "joined"):
        canvas.line(*points, stroke=colour, stroke_width=1.6)
    if style == "line" or (style == "joined" and len(points) > MOST_MARKS):
        return
    ring = {"r": 6, "fill": "none", "stroke": colour, "stroke_width": 1.5}
    mark = ring if style == "rings" else {"r": 3.2, "fill": colour}
    for (x, y), tip in zip(points, tips, strict=False):
        canvas.add("circle", tip, cx=x, cy=y, **mark)
