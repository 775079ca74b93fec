"""Reads the data back out of a Matplotlib figure, in the shapes of the SDK's Chart classes."""

# mypy: disable-error-code="import-not-found"

import re
from typing import Any

from matplotlib import category, dates
from matplotlib.collections import PathCollection
from matplotlib.container import BarContainer
from matplotlib.patches import Wedge

Chart = dict[str, Any]


def chart_of(figure: Any) -> Chart | None:
    charts = [read_axes(axes) for axes in figure.axes if axes.get_label() != "<colorbar>"]
    if len(charts) > 1:
        return {"type": "superchart", "title": figure.get_suptitle() or None, "elements": charts}
    return charts[0] if charts else None


def read_axes(axes: Any) -> Chart:
    chart: Chart = {"type": "unknown", "title": axes.get_title() or None, "elements": []}
    for name, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
        label = axis.get_label_text()
        unit = re.search(r"[(\[]([^()\[\]]+)[)\]]\s*$", label)
        chart |= {
            f"{name}_label": label or None,
            f"{name}_unit": unit and unit[1],
            f"{name}_scale": scale_of(axis),
            f"{name}_ticks": [value_on(axis, tick) for tick in axis.get_ticklocs()],
            f"{name}_tick_labels": [text.get_text() for text in axis.get_ticklabels()],
        }
    readers = {"pie": slices, "bar": bars, "box_and_whisker": boxes, "scatter": dots, "line": lines}
    for kind, read in readers.items():
        if elements := read(axes):
            return chart | {"type": kind, "elements": elements}
    return chart


def scale_of(axis: Any) -> str:
    if isinstance(axis.get_major_formatter(), category.StrCategoryFormatter):
        return "categorical"
    if isinstance(axis.get_major_locator(), dates.DateLocator):
        return "datetime"
    return str(axis.get_scale())


def value_on(axis: Any, position: float) -> str | float:
    """Undoes the conversion of dates and categories to numbers."""
    match scale_of(axis):
        case "categorical":
            return str(axis.get_major_formatter()(position))
        case "datetime":
            return str(dates.num2date(position).replace(tzinfo=None).isoformat())
    return float(position)


def name_at(axis: Any, position: float) -> str:
    """Returns the label of the nearest tick if the ticks are names, and else the position."""
    ticks = list(zip(axis.get_ticklocs(), axis.get_ticklabels(), strict=False))
    are_names = type(axis.get_major_locator()).__name__ in ("FixedLocator", "StrCategoryLocator")
    if ticks and are_names:
        return str(min(ticks, key=lambda tick: abs(tick[0] - position))[1].get_text())
    value = value_on(axis, position)
    return value if isinstance(value, str) else f"{value:g}"


def label_of(artist: Any, unnamed: str) -> str:
    label = str(artist.get_label() or "")
    return unnamed if not label or label.startswith("_") else label


def series(axes: Any, label: str, points: Any) -> Chart:
    return {"label": label, "points": [[value_on(axes.xaxis, x), value_on(axes.yaxis, y)] for x, y in points]}


def lines(axes: Any) -> list[Chart]:
    # A line across the whole plot, as from axhline, is not in the data's coordinates.
    drawn = [line for line in axes.lines if line.get_transform() == axes.transData and len(line.get_xydata())]
    return [series(axes, label_of(line, f"Line {n}"), line.get_xydata()) for n, line in enumerate(drawn)]


def dots(axes: Any) -> list[Chart]:
    groups = [group for group in axes.collections if isinstance(group, PathCollection)]
    return [series(axes, label_of(group, f"Group {n}"), group.get_offsets()) for n, group in enumerate(groups)]


def slices(axes: Any) -> list[Chart]:
    return [
        {"label": wedge.get_label(), "angle": round(float(wedge.theta2 - wedge.theta1), 4), "radius": wedge.r}
        for wedge in axes.patches
        if isinstance(wedge, Wedge)
    ]


def bars(axes: Any) -> list[Chart]:
    found = []
    for n, group in enumerate(group for group in axes.containers if isinstance(group, BarContainer)):
        upright = group.orientation != "horizontal"
        for bar in group:
            x, y = bar.get_center()
            found.append(
                {
                    "label": name_at(axes.xaxis, x) if upright else name_at(axes.yaxis, y),
                    "group": label_of(group, f"Group {n}"),
                    "value": bar.get_height() if upright else bar.get_width(),
                }
            )
    return found


def boxes(axes: Any) -> list[Chart]:
    """A box plot is only lines: two whiskers, two caps, a median and the outliers for each box."""
    strokes = [line.get_xydata() for line in axes.lines if not is_outline(line.get_xydata())]
    if len(strokes) % 6:
        return []
    found = []
    for start in range(0, len(strokes), 6):
        low, high, low_cap, high_cap, median, outliers = strokes[start : start + 6]
        if any(len(stroke) != 2 for stroke in (low, high, low_cap, high_cap, median)):
            return []
        along = 1 if median[0][1] == median[1][1] else 0  # the coordinate that holds the values
        position = low[0][1 - along]
        if high[0][1 - along] != position or low[1][along] != low_cap[0][along] or high[1][along] != high_cap[0][along]:
            return []
        found.append(
            {
                "label": name_at(axes.xaxis if along else axes.yaxis, position),
                "min": low[1][along],
                "first_quartile": low[0][along],
                "median": median[0][along],
                "third_quartile": high[0][along],
                "max": high[1][along],
                "outliers": outliers[:, along],
            }
        )
    return found


def is_outline(points: Any) -> bool:
    return len(points) == 5 and bool((points[0] == points[-1]).all()) and bool((points[0] != points[1]).any())
