"""The HTTP server that the SDK's run_code and its calls for contexts speak to."""

import asyncio
import base64
import json
from typing import Any, TypeVar

from tornado.web import Application, HTTPError, RequestHandler

from .contexts import Contexts, Refusal
from .events import Event
from .variables import SANDBOX

PORT = 49999
MAX_HEADER = 16 << 20  # one holds all of the sandbox's variables
T = TypeVar("T")


class Handler(RequestHandler):
    """What every route shares."""

    def initialize(self, contexts: Contexts) -> None:
        self.contexts = contexts

    def prepare(self) -> None:
        if (packed := self.request.headers.get("Harness-Env")) is not None:
            pairs = base64.b64decode(packed).decode(errors="replace").split("\0")
            SANDBOX.follow(dict(pair.split("=", 1) for pair in pairs if pair))

    def field(self, name: str, kind: type[T]) -> T | None:
        try:
            body = json.loads(self.request.body or "{}")
        except ValueError as error:
            raise Refusal(400, f"the body is not JSON: {error}") from None
        if not isinstance(body, dict):
            raise Refusal(400, "the body must be a JSON object")
        value = body.get(name)
        if value is None or isinstance(value, kind):
            return value
        raise Refusal(400, f"{name} must be a {kind.__name__}")

    def answer(self, body: object) -> None:
        self.set_header("Content-Type", "application/json")
        self.write(json.dumps(body))

    def write_error(self, status_code: int, **kwargs: Any) -> None:
        error = kwargs["exc_info"][1]
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        self.write(error.text if isinstance(error, Refusal) else str(error))

    def log_exception(self, *exc_info: Any) -> None:
        if not isinstance(exc_info[1], HTTPError):
            super().log_exception(*exc_info)


class Health(Handler):
    def get(self) -> None:
        self.answer("OK")


class Execute(Handler):
    """Answers with one JSON object on each line, as the cell runs."""

    def prepare(self) -> None:
        self.abandoned = asyncio.Event()
        super().prepare()

    def on_connection_close(self) -> None:
        self.abandoned.set()

    async def post(self) -> None:
        code, context_id = self.field("code", str), self.field("context_id", str)
        language, env = self.field("language", str), self.field("env_vars", dict) or {}
        if code is None:
            raise Refusal(400, "code is missing")
        if context_id and language:
            raise Refusal(400, "give a context or a language, and not both")
        for name, value in env.items():
            if not name or "=" in name or not isinstance(value, str) or "\0" in name + value:
                raise Refusal(400, f"the variable {name!r} needs a name with no '=', and a text with no NUL")
        if context_id:
            context = self.contexts.find(context_id)
        else:
            context = await self.contexts.default(language)
        self.set_header("Content-Type", "application/x-ndjson")
        await context.run(code, env, self.send, self.abandoned)
        self.send({"type": "end_of_execution"})

    def send(self, event: Event) -> None:
        if not self.abandoned.is_set():
            self.write(json.dumps(event) + "\n")
            self.flush()


class AllContexts(Handler):
    def get(self) -> None:
        self.answer([context.describe() for context in self.contexts.by_id.values()])

    async def post(self) -> None:
        context = await self.contexts.create(self.field("language", str), self.field("cwd", str))
        self.answer(context.describe())


class OneContext(Handler):
    async def delete(self, context_id: str) -> None:
        await self.contexts.remove(context_id)


class Restart(Handler):
    async def post(self, context_id: str) -> None:
        await self.contexts.find(context_id).restart()


async def serve() -> None:
    contexts = Contexts()
    # The port opens last, so whoever can connect finds a kernel running.
    await contexts.default(None)
    given = {"contexts": contexts}
    Application(
        [
            ("/health", Health, given),
            ("/execute", Execute, given),
            ("/contexts", AllContexts, given),
            ("/contexts/([^/]+)", OneContext, given),
            ("/contexts/([^/]+)/restart", Restart, given),
        ]
    ).listen(PORT, "127.0.0.1", max_header_size=MAX_HEADER)
    await asyncio.Event().wait()


asyncio.run(serve())
