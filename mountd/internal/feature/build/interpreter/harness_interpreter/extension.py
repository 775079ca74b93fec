"""What each Python kernel loads: a cell's own variables, and results as data."""

import contextlib
import datetime
import json
import math
import os
import random
import sys
from typing import Any

from .variables import SANDBOX, put

MAX_VALUES = 1_000_000


class Cells:
    """Prepares for each cell, and tidies up after it."""

    def __init__(self, kernel: Any) -> None:
        self.kernel = kernel
        self.seeded = False
        self.hidden: list[dict[str, str | None]] = []  # a stack, as a cell may run another

    def before(self, _info: object) -> None:
        # Every sandbox wakes from the same memory, and would draw the same numbers.
        if not self.seeded:
            self.seeded = True
            random.seed()
        metadata = self.kernel.get_parent().get("metadata", {})
        SANDBOX.follow(metadata.get("sandbox_env", SANDBOX.now))
        env = metadata.get("env", {})
        self.hidden.append({name: os.environ.get(name) for name in env})
        os.environ.update(env)

    def after(self, _result: object) -> None:
        # An empty cell has an after with no before.
        for name, value in (self.hidden.pop() if self.hidden else {}).items():
            put(name, value)


def plain(value: Any) -> Any:
    """Returns the value in the types of JSON, which has no NaN. It raises TypeError for what has no such form."""
    pandas = sys.modules.get("pandas")
    if value is None or (pandas and (value is pandas.NA or value is pandas.NaT)):
        return None
    if isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, dict):
        return {key_of(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if type(value).__module__ == "numpy" and getattr(value, "size", math.inf) <= MAX_VALUES:
        return plain(value.astype(str).tolist() if value.dtype.kind == "M" else value.tolist())
    raise TypeError(f"JSON has no {type(value).__name__}")


def key_of(key: Any) -> str:
    key = plain(key)
    return key if isinstance(key, str) else json.dumps(key)


def cell_of(value: Any) -> Any:
    try:
        return plain(value)
    except TypeError:
        return str(value)


def data_of(value: Any) -> dict[str, Any]:
    """Returns the formats that IPython lacks. It imports no library that the cell has not."""
    pandas, figures = sys.modules.get("pandas"), sys.modules.get("matplotlib.figure")
    if isinstance(value, dict | list):
        return {"application/json": plain(value)}
    if pandas and isinstance(value, pandas.DataFrame) and value.size <= MAX_VALUES:
        return {"e2b/data": {str(name): [cell_of(cell) for cell in column] for name, column in value.items()}}
    if figures and isinstance(value, figures.Figure):
        from .charts import chart_of

        return {"e2b/chart": plain(chart_of(value))}
    return {}


def load_ipython_extension(shell: Any) -> None:
    cells = Cells(shell.kernel)
    shell.events.register("pre_run_cell", cells.before)
    shell.events.register("post_run_cell", cells.after)
    usual = shell.display_formatter.format

    def format_with_data(value: Any, *args: Any, **kwargs: Any) -> Any:
        formats, metadata = usual(value, *args, **kwargs)
        if formats:
            # A value that has no form as data still has its text and its picture.
            with contextlib.suppress(Exception):
                formats = data_of(value) | formats
        return formats, metadata

    shell.display_formatter.format = format_with_data
