"""Makes and finds sandboxes."""

import logging
import os
from collections.abc import Mapping
from typing import Any

from ._arguments import Duration, Value, keys_of, new_name, segment
from ._daemon import Daemon
from ._link import Link, given
from ._sandbox import AsyncSandbox, removed_if_interrupted


class AsyncClient:
    """A way to one daemon. It keeps no connection open, so it needs no closing.

    What is left out comes from HARNESS_URL, HARNESS_TOKEN and HARNESS_CA_FILE, or else from config.toml.
    With no URL it is the daemon of HARNESS_HOME or ~/.harness, which is started if need be.
    """

    _blocking = False

    def __init__(
        self, url: str | None = None, token: str | None = None, *, ca_file: str | os.PathLike[str] | None = None
    ) -> None:
        self._link = Link(Daemon(url, token, ca_file), self._blocking)

    async def create(
        self,
        /,
        name: str | None = None,
        *,
        image: str | None = None,
        backend: str | None = None,
        cpus: int | None = None,
        memory: str | int | None = None,
        env: Mapping[str, str] | None = None,
        setup: str | None = None,
        workspace: str | os.PathLike[str] | None = None,
        ttl: Duration | str | None = None,
        labels: Mapping[str, str] | None = None,
        **keys: Value,
    ) -> AsyncSandbox:
        """Makes a running sandbox. It takes every key of `harness create`. A with block removes it at its end."""
        if workspace and not self._link.daemon.url:
            workspace = os.path.abspath(workspace)
        keys |= given(image=image, backend=backend, cpus=cpus, memory=memory, env=env, setup=setup)
        keys |= given(workspace=workspace, ttl=ttl, labels=labels)
        body = given(name=name or new_name(), keys=keys_of(keys))
        async with removed_if_interrupted(self._link, [] if name else [body["name"]]):
            made = await self._link.call("POST", "/sandboxes", body)
        for note in made.get("notes", ()):
            logging.getLogger("harness").warning("%s: %s", made["name"], note)
        return AsyncSandbox(self._link, made, made=True)

    async def get(self, name: str) -> AsyncSandbox:
        """Finds a sandbox by name or ID. A with block leaves it in place."""
        return AsyncSandbox(self._link, await self._link.call("GET", "/sandboxes/" + segment(name)), made=False)

    async def sandboxes(self, labels: Mapping[str, str | None] | None = None) -> list[AsyncSandbox]:
        """Lists those that have all of the labels. None stands for any value."""
        wanted = [key if value is None else f"{key}={value}" for key, value in (labels or {}).items()]
        found = await self._link.call("GET", "/sandboxes", label=wanted)
        return [AsyncSandbox(self._link, described, made=False) for described in found]

    async def request(self, method: str, path: str, body: object = None, /, **query: Any) -> Any:
        """Calls any route of the API that takes and gives JSON. The path is sent as it is."""
        return await self._link.call(method, "/" + path.lstrip("/"), body, **query)
