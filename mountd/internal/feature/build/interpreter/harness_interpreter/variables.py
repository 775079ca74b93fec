"""The sandbox's variables, which may have changed since a process started or was saved."""

import os


class Variables:
    """Keeps this process's environment in step with them. What a cell has set stays until the sandbox's changes."""

    def __init__(self) -> None:
        self.now: dict[str, str] = {}
        self.covered: dict[str, str | None] = {}  # what comes back when the sandbox drops a name

    def follow(self, latest: dict[str, str]) -> None:
        for name in self.now.keys() - latest.keys():
            put(name, self.covered.pop(name))
        for name, value in latest.items() - self.now.items():
            old = os.environ.get(name)
            self.covered.setdefault(name, None if old == value else old)
            put(name, value)
        self.now = latest


def put(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


SANDBOX = Variables()
