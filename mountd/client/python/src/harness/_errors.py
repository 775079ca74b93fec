"""The exceptions. All of them can be pickled, so that they get out of a worker process."""

import errno
import functools
from collections.abc import Callable

from ._records import Merge, Result, Turn


class Error(OSError):
    """harness refused or failed. strerror is the daemon's sentence.

    Where Python has a class for the errno, such as FileNotFoundError, the error is one of those too.
    """

    @property
    def code(self) -> str:
        """The errno's name, such as "ENOENT"."""
        return errno.errorcode.get(self.errno or 0, "EIO")

    def __str__(self) -> str:
        return f"{self.strerror} ({self.code})"

    def __reduce__(self) -> tuple[Callable[..., "Error"], tuple[object, ...]]:
        return error, (self.code, self.strerror)


@functools.cache
def _class_of(number: int) -> type[Error]:
    builtin = type(OSError(number, ""))
    return Error if builtin is OSError else type("Error", (Error, builtin), {"__module__": "harness"})


def error(code: str, sentence: str) -> Error:
    number = getattr(errno, code, errno.EIO)
    return _class_of(number)(number, sentence)


class CommandError(Exception):
    """A command exited with a code other than 0, or timed out."""

    def __init__(self, command: str, result: Result) -> None:
        super().__init__(command, result)
        self.command, self.result = command, result

    def __str__(self) -> str:
        ending = "timed out" if self.result.timed_out else f"exited with {self.result.exit_code}"
        said = (self.result.stderr.strip() or self.result.stdout.strip())[-2000:]
        return f"{self.command[:200]!r} {ending}" + (f":\n{_printable(said)}" if said else "")


class ConflictError(Exception):
    """A merge left the paths in merge.conflicts as they were. It has merged the others."""

    def __init__(self, merge: Merge) -> None:
        super().__init__(merge)
        self.merge = merge

    def __str__(self) -> str:
        named = ", ".join(f"{conflict.path} ({conflict.reason})" for conflict in self.merge.conflicts[:20])
        return f"in conflict, and left unchanged: {named}; merge again with prefer='ours' or prefer='theirs'"


class TurnError(Exception):
    """An agent's turn ended in an error."""

    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self.turn = turn

    def __str__(self) -> str:
        return _printable(self.turn.error)


def _printable(text: str) -> str:
    """Keeps a guest's words in a traceback from steering the terminal."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)
