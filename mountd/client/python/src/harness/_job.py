"""Commands that run in the background."""

import codecs
from collections.abc import AsyncGenerator
from typing import Literal

from ._arguments import segment
from ._link import Link, given, read_as
from ._records import JobInfo


class AsyncJob:
    """A command that goes on by itself, also after this program has ended."""

    def __init__(self, link: Link, sandbox_route: str, name: str) -> None:
        self.name = name
        self._link, self._route = link, f"{sandbox_route}/jobs/{segment(name)}"

    def __repr__(self) -> str:
        return f"<AsyncJob {self.name}>"

    async def info(self) -> JobInfo:
        """Describes it as it is now."""
        return read_as(JobInfo, await self._link.call("GET", self._route))

    async def wait(self) -> JobInfo:
        """Describes it once it has ended, however that was."""
        return read_as(JobInfo, await self._link.call("GET", self._route + "/wait"))

    async def output(self, stream: Literal["stdout", "stderr"] = "stdout", *, tail: int | None = None) -> str:
        """Returns what it has printed so far, or the last lines of that."""
        async with self._link.open("GET", self._route + "/output", params=given(stream=stream, tail=tail)) as reply:
            return (await reply.whole()).decode(errors="replace")

    async def follow(self, stream: Literal["stdout", "stderr"] = "stdout") -> AsyncGenerator[str, None]:
        """Yields its output from the start, in pieces as they come, until it has ended."""
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        async with self._link.open("GET", self._route + "/output", params={"stream": stream, "follow": True}) as reply:
            while piece := await reply.piece():
                if text := decoder.decode(piece):
                    yield text
        if text := decoder.decode(b"", final=True):
            yield text

    async def kill(self, signal: str | int = "TERM") -> None:
        """Signals all of its processes."""
        await self._link.call("POST", self._route + "/kill", {"signal": str(signal)})

    async def remove(self) -> None:
        """Forgets it, and kills it if it runs."""
        await self._link.call("DELETE", self._route)
