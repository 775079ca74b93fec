"""Runs a command over the exec WebSocket."""

import base64
import codecs
import contextlib
import enum
import json
import os
from collections.abc import Callable
from typing import Any, TextIO, TypeAlias

import httpcore
from wsproto.connection import Connection, ConnectionType
from wsproto.events import BytesMessage, CloseConnection, Ping

from ._errors import error
from ._link import Link, parse, refusal, settled
from ._records import Result

OnOutput: TypeAlias = Callable[[bytes], object]

_PIECE = 256 << 10
_LARGEST_MESSAGE = 4 << 20
# The daemon always reads this many messages of stdin, so sending never waits on output that we have not read.
_WINDOW = 8


class _Frame(enum.IntEnum):
    START = 0
    STDIN = 1
    STDIN_END = 2
    STDOUT = 3
    STDERR = 4
    EXIT = 7
    STDIN_TAKEN = 8


class Output:
    """Keeps the end of an output, and passes all of it on."""

    def __init__(self, most: int, on_output: OnOutput | None, echo: TextIO | None) -> None:
        self._most, self._on_output, self._echo = most, on_output, echo
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._kept = bytearray()
        self.truncated = False

    async def add(self, piece: bytes) -> None:
        self._kept += piece
        if len(self._kept) > self._most:
            del self._kept[: len(self._kept) - self._most]
            self.truncated = True
        if self._echo:
            print(self._decoder.decode(piece), end="", file=self._echo, flush=True)
        if self._on_output:
            await settled(self._on_output(piece))

    def text(self) -> tuple[str, bytes | None]:
        """Gives the bytes too if they are not UTF-8."""
        try:
            return self._kept.decode(), None
        except UnicodeDecodeError:
            return self._kept.decode(errors="replace"), bytes(self._kept)


class _Socket:
    def __init__(self, link: Link, stream: Any) -> None:
        self._link, self._stream = link, stream
        self._protocol = Connection(ConnectionType.CLIENT)

    async def send(self, frame: _Frame, payload: bytes = b"") -> None:
        await self._write(self._protocol.send(BytesMessage(bytes([frame]) + payload)))

    async def _write(self, data: bytes) -> None:
        # The command may have ended, and its exit code be waiting to be read.
        with contextlib.suppress(httpcore.NetworkError):
            await settled(self._stream.write(data))

    async def receive(self) -> tuple[int, bytes]:
        message = bytearray()
        while True:
            for event in self._protocol.events():
                match event:
                    case BytesMessage():
                        message += event.data
                        if event.message_finished:
                            return message[0], bytes(message[1:])
                    case Ping():
                        await self._write(self._protocol.send(event.response()))
                    case CloseConnection():
                        raise self._link.hung_up()
            try:
                self._protocol.receive_data(await settled(self._stream.read(_PIECE)) or None)
            except httpcore.NetworkError as cause:
                raise self._link.hung_up() from cause


async def run(link: Link, route: str, start: dict[str, Any], stdin: bytes, stdout: Output, stderr: Output) -> Result:
    """The daemon kills the command if this ends early, in whatever way."""
    first = json.dumps({**start, "stdin_done": True, "kill_on_close": True}, ensure_ascii=False).encode()
    if len(first) >= _LARGEST_MESSAGE:
        raise error("E2BIG", "a command and its variables may have 4 MiB in all; put more in stdin or a file")
    upgrade = {
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": base64.b64encode(os.urandom(16)).decode(),
    }
    async with link.open("GET", route, headers=upgrade) as reply:
        if reply.response.status_code != 101:
            raise error("EPROTO", f"{link.daemon} opened no WebSocket; a proxy on the way must let those through")
        socket = _Socket(link, reply.response.extensions["network_stream"])
        await socket.send(_Frame.START, first)
        ended = await _converse(socket, stdin, stdout, stderr)
    if "error" in ended:
        raise refusal(ended)
    (out, out_bytes), (err, err_bytes) = stdout.text(), stderr.text()
    truncated = stdout.truncated or stderr.truncated
    return Result(ended["exit_code"], out, err, ended.get("timed_out", False), truncated, out_bytes, err_bytes)


async def _converse(socket: _Socket, stdin: bytes, stdout: Output, stderr: Output) -> Any:
    sent = waiting = 0
    if not stdin:
        await socket.send(_Frame.STDIN_END)
    while True:
        while sent < len(stdin) and waiting < _WINDOW:
            await socket.send(_Frame.STDIN, stdin[sent : sent + _PIECE])
            sent, waiting = sent + _PIECE, waiting + 1
            if sent >= len(stdin):
                await socket.send(_Frame.STDIN_END)
        match await socket.receive():
            case _Frame.STDOUT, piece:
                await stdout.add(piece)
            case _Frame.STDERR, piece:
                await stderr.add(piece)
            case _Frame.STDIN_TAKEN, _:
                waiting -= 1
            case _Frame.EXIT, ended:
                return parse(ended)
