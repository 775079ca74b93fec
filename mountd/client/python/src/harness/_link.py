"""HTTP to a daemon.

Every operation is written once, as a coroutine that awaits only a Link. A blocking Link does
its work without ever suspending, so _blocking can run such a coroutine with no event loop.
"""

import contextlib
import inspect
import json
import time
from collections.abc import AsyncIterator, Awaitable, Iterator, Mapping
from typing import Any, TypeVar

import anyio
import anyio.to_thread
import httpx
import msgspec

from ._daemon import Daemon
from ._errors import Error, error

T = TypeVar("T")


async def settled(value: T | Awaitable[T]) -> T:
    """Awaits the result of a function that may or may not be async."""
    return await value if inspect.isawaitable(value) else value


def given(**fields: Any) -> dict[str, Any]:
    """Leaves out the fields that are None."""
    return {name: value for name, value in fields.items() if value is not None}


def read_as(kind: type[T], answer: Any) -> T:
    try:
        return msgspec.convert(answer, kind)
    except msgspec.ValidationError as cause:
        raise error("EPROTO", f"the answer is not that of a harness daemon of this release: {cause}") from None


def parse(text: bytes) -> Any:
    try:
        # The daemon may write an empty list as null.
        return json.loads(text, object_hook=lambda fields: given(**fields))
    except ValueError:
        raise error("EPROTO", f"the server did not answer as a harness daemon does: {text[:100]!r}") from None


def refusal(answer: Mapping[str, Any]) -> Error:
    return error(str(answer.get("code")), answer["error"])


class Reply:
    """A response whose body is still to be read."""

    def __init__(self, link: "Link", response: httpx.Response) -> None:
        self.response, self._link = response, link
        self._pieces = response.iter_bytes() if link.blocking else response.aiter_bytes()
        self._unread = bytearray()

    async def piece(self) -> bytes:
        """Returns what has come, or nothing at the end."""
        try:
            return next(self._pieces, b"") if isinstance(self._pieces, Iterator) else await anext(self._pieces, b"")
        except httpx.RequestError as cause:
            raise self._link.hung_up() from cause

    async def whole(self) -> bytes:
        pieces = []
        while piece := await self.piece():
            pieces.append(piece)
        return b"".join(pieces)

    async def next_object(self, prefix: bytes = b"") -> Any:
        """Returns the JSON of the next line that has the prefix. The stream must not end before one."""
        searched = 0
        while True:
            if (end := self._unread.find(b"\n", searched)) < 0:
                searched = len(self._unread)
                if not (piece := await self.piece()):
                    raise self._link.hung_up()
                self._unread += piece
                continue
            line, searched = bytes(self._unread[:end]), 0
            del self._unread[: end + 1]
            if line.startswith(prefix) and line.strip():
                return parse(line[len(prefix) :])


class Link:
    def __init__(self, daemon: Daemon, blocking: bool) -> None:
        self.daemon, self.blocking = daemon, blocking
        self._http = daemon.connect(blocking)

    def hung_up(self) -> Error:
        return error("ECONNRESET", f"{self.daemon} hung up before it had finished")

    async def clean_up(self, work: Awaitable[object]) -> None:
        """Does work to its end, even if this task is cancelled before or meanwhile."""
        if self.blocking:
            await work
            return
        failures = []

        async def apart() -> None:
            with self._shielded():
                try:
                    await work
                except Exception as failure:  # or the group would wrap it
                    failures.append(failure)

        # No shield stops asyncio's Task.cancel, but a group waits for its tasks in spite of one.
        with self._shielded():
            async with anyio.create_task_group() as group:
                group.start_soon(apart)
        if failures:
            raise failures[0]

    def _shielded(self) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext() if self.blocking else anyio.CancelScope(shield=True)

    async def sleep(self, seconds: float) -> None:
        await settled((time.sleep if self.blocking else anyio.sleep)(seconds))

    async def call(self, method: str, path: str, body: object = None, /, **query: Any) -> Any:
        """Sends JSON, and returns JSON."""
        async with self.open(method, path, json=body, params=given(**query) or None) as reply:
            content = await reply.whole()
        return parse(content) if content else None

    @contextlib.asynccontextmanager
    async def open(self, method: str, path: str, **options: Any) -> AsyncIterator[Reply]:
        """Gives a reply that says yes. It waits out the daemon's limit on the rate of requests."""
        request = self._http.build_request(method, path, **options)
        while True:
            response = await self._send(request)
            try:
                reply = Reply(self, response)
                if response.status_code < 300:
                    yield reply
                    return
                pause = response.headers.get("Retry-After", "")
                if response.status_code != 429 or not pause.isdigit():
                    raise self._explain(response, await reply.whole())
            finally:
                with self._shielded():
                    await settled((response.close if self.blocking else response.aclose)())
            await self.sleep(int(pause))

    async def _send(self, request: httpx.Request, may_start: bool = True) -> httpx.Response:
        try:
            response: httpx.Response = await settled(self._http.send(request, stream=True))
            return response
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as cause:
            if self.daemon.url or not may_start:
                raise error("ECONNREFUSED", f"{self.daemon} could not be reached: {cause!r}") from None
        except httpx.RequestError as cause:
            raise self.hung_up() from cause
        if self.blocking:
            self.daemon.start()
        else:
            await anyio.to_thread.run_sync(self.daemon.start)
        return await self._send(request, may_start=False)

    def _explain(self, response: httpx.Response, body: bytes) -> Error:
        with contextlib.suppress(ValueError, TypeError, KeyError):
            answer = json.loads(body)
            if response.status_code == 401:
                answer["error"] += " (the token comes from token=, HARNESS_TOKEN or config.toml, in that order)"
            return error(str(answer["code"]), str(answer["error"]))
        return error("EIO", f"{self.daemon} answered {response.status_code}; check the URL, and whether it needs https")
