"""Turns Python's values into the API's."""

import math
import numbers
import os
import secrets
import urllib.parse
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import TypeAlias

from ._errors import error
from ._records import Commit


class Named:
    """A sandbox, blocking or not. Calls go by its ID, so they never reach another that has taken its name."""

    id: str
    name: str

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"


Command: TypeAlias = str | Sequence[str]  # a script, or a program and its arguments
Duration: TypeAlias = float | timedelta  # in seconds
GuestPath: TypeAlias = str | os.PathLike[str]
Ref: TypeAlias = str | Commit
Side: TypeAlias = Ref | Named  # a sandbox stands for its live disk
Value: TypeAlias = str | float | timedelta | os.PathLike[str] | Sequence[str] | Mapping[str, str] | None

_KEY_NAMES = {"labels": "label", "deny_tool": "deny-tool", "deny_command": "deny-command"}
_TIME_KEYS = ("ttl", "idle", "timeout")


def segment(name: str) -> str:
    """Escapes dots too, or ".." would name another route."""
    if not name:
        raise error("EINVAL", "a name is empty")
    return urllib.parse.quote(name, safe="", errors="surrogateescape").replace(".", "%2E")


def file_route(path: GuestPath) -> str:
    text = os.fspath(path)
    if not text:
        raise error("EINVAL", "the path is empty")
    steps = "/".join(segment(step) for step in text.split("/") if step)
    return f"/files/{steps}" + ("/" if steps and text.endswith("/") else "")


def new_name() -> str:
    return "box-" + secrets.token_hex(5)


def command_of(command: Command) -> str | list[str]:
    return command if isinstance(command, str) else [os.fspath(word) for word in command]


def input_of(value: str | float | os.PathLike[str]) -> str:
    if isinstance(value, numbers.Real):
        return str(value)
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    raise TypeError(f"an input is a text, a number or a path, not a {type(value).__name__}; try json.dumps")


def paths_of(paths: GuestPath | Iterable[GuestPath]) -> list[str]:
    return [os.fspath(paths)] if isinstance(paths, str | os.PathLike) else [os.fspath(path) for path in paths]


def ref_of(ref: Side | None) -> str | None:
    if isinstance(ref, Named):
        return ref.id + "@"
    return ref.id if isinstance(ref, Commit) else ref


def milliseconds(time: Duration | None) -> int | None:
    """Never gives 0, which means no limit."""
    if time is None:
        return None
    return max(1, math.ceil(1000 * (time.total_seconds() if isinstance(time, timedelta) else time)))


def keys_of(keys: Mapping[str, Value]) -> dict[str, list[str]] | None:
    found = {_KEY_NAMES.get(name, name): _values(name, value) for name, value in keys.items() if value is not None}
    return {name: values for name, values in found.items() if values} or None


def _values(name: str, value: Value) -> list[str]:
    match value:
        case bool():
            return ["on" if value else "off"]
        case int() | float() | timedelta() if name in _TIME_KEYS:
            return [f"{milliseconds(value)}ms" if value else "0s"]  # as the daemon takes it, and not as 1 ms
        case str() | os.PathLike():
            return [os.fspath(value)]
        case Mapping():
            if any("=" in key for key in value):
                raise error("EINVAL", f"{name}: a name cannot have = in it")
            return [f"{key}={text}" for key, text in value.items()]
        case Sequence():
            return list(value)
    return [str(value)]
