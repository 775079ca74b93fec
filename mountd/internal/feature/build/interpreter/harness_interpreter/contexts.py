"""A context is one Jupyter kernel, which runs one cell at a time."""

import asyncio
import queue
import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path

import zmq
from jupyter_client.asynchronous.client import AsyncKernelClient
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from tornado.web import HTTPError

from .events import Event, error_event, event_of
from .variables import SANDBOX

PYTHON = "python"
HOME = "/home/user"
START_SECONDS = 600  # an emulated guest on a busy host takes minutes
POLL_SECONDS = 0.25
PYTHON_ARGUMENTS = [
    "--IPKernelApp.extra_extensions=harness_interpreter.extension",
    "--InteractiveShell.colors=NoColor",
    "--HistoryManager.enabled=False",
    "--PlainTextFormatter.max_seq_length=0",
]


class Refusal(HTTPError):
    """An answer whose text the SDK shows in its exception."""

    def __init__(self, status: int, text: str) -> None:
        super().__init__(status)
        self.text = text


class Kernel:
    """One process, from its start to its end."""

    def __init__(self, name: str) -> None:
        # Sockets in memory take no port of the user's, and leave nothing on the disk.
        self.folder = tempfile.TemporaryDirectory(prefix="kernel-", dir="/dev/shm")
        path = self.folder.name + "/kernel"
        self.manager = AsyncKernelManager(kernel_name=name, transport="ipc", ip=path, connection_file=path + ".json")
        self.client: AsyncKernelClient | None = None
        self.ended = False
        self.first_env = SANDBOX.now

    async def start(self, cwd: str, arguments: list[str]) -> None:
        await self.manager.start_kernel(cwd=cwd, extra_arguments=arguments)
        self.client = self.manager.client()
        # With a limit, ZeroMQ would drop a cell's output, and even the message that it is done.
        self.client.context.setsockopt(zmq.RCVHWM, 0)
        self.client.start_channels(stdin=False, hb=False, control=False)
        await self.client.wait_for_ready(START_SECONDS)

    async def is_alive(self) -> bool:
        return not self.ended and await self.manager.is_alive()

    async def kill(self) -> None:
        self.ended = True
        if self.manager.has_kernel:
            await self.manager.shutdown_kernel(now=True)

    def close(self) -> None:
        """Follows kill, once no cell reads from the kernel."""
        if self.client:
            self.client.stop_channels()
        self.folder.cleanup()

    async def run(
        self, code: str, env: dict[str, str], send: Callable[[Event], None], abandoned: asyncio.Event
    ) -> None:
        assert self.client
        content = {"code": code, "silent": False, "store_history": True, "allow_stdin": False, "stop_on_error": False}
        request = self.client.session.msg("execute_request", content, metadata={"env": env, "sandbox_env": SANDBOX.now})
        self.client.shell_channel.send(request)
        begun = interrupted = False
        while True:
            # A kernel ignores an interrupt that comes before the cell.
            if abandoned.is_set() and begun and not interrupted and not self.ended:
                interrupted = True
                await self.manager.interrupt_kernel()
            try:
                message = await self.client.get_iopub_msg(timeout=POLL_SECONDS)
            except queue.Empty:
                if await self.is_alive():
                    continue
                send(self.obituary())
                return
            if message["parent_header"].get("msg_id") != request["msg_id"]:
                continue
            if message["content"].get("execution_state") == "idle":
                break
            begun = begun or message["msg_type"] == "execute_input"
            if event := event_of(message["msg_type"], message["content"]):
                send(event)
            await asyncio.sleep(0)  # endless output must not keep the server from all else
        while await self.client.shell_channel.msg_ready():
            await self.client.get_shell_msg()

    def obituary(self) -> Event:
        if self.ended:
            return error_event("ContextRestarting", "the context was restarted or removed while the cell ran")
        return error_event("DeadKernelError", "the kernel ended, perhaps for lack of memory; its variables are gone")


class Context:
    def __init__(self, language: str, kernel_name: str, cwd: str) -> None:
        self.id = str(uuid.uuid4())
        self.language, self.kernel_name, self.cwd = language, kernel_name, cwd
        self.kernel: Kernel | None = None
        self.removed = False
        self.turn = asyncio.Lock()

    def describe(self) -> dict[str, str]:
        return {"id": self.id, "language": self.language, "cwd": self.cwd}

    async def running_kernel(self) -> Kernel:
        """Replaces one that has ended. The caller holds the turn."""
        if self.kernel and await self.kernel.is_alive():
            return self.kernel
        await self.drop_kernel()
        if self.removed:
            raise Refusal(404, f"the context {self.id} was removed")
        kernel = Kernel(self.kernel_name)
        try:
            await kernel.start(self.cwd, PYTHON_ARGUMENTS if self.language == PYTHON else [])
        except (OSError, RuntimeError) as error:
            await kernel.kill()
            kernel.close()
            raise Refusal(500, f"the kernel for {self.language} did not start: {error}") from None
        self.kernel = kernel
        return kernel

    async def drop_kernel(self) -> None:
        kernel, self.kernel = self.kernel, None
        if kernel:
            await kernel.kill()
            kernel.close()

    async def run(
        self, code: str, env: dict[str, str], send: Callable[[Event], None], abandoned: asyncio.Event
    ) -> None:
        if env and self.language != PYTHON:
            raise Refusal(501, f"harness gives variables to one cell only in Python, and not in {self.language}")
        async with self.turn:
            if not abandoned.is_set():
                kernel = await self.running_kernel()
                if self.language != PYTHON and kernel.first_env != SANDBOX.now:
                    raise Refusal(409, f"the sandbox's variables have changed; restart the context {self.id}")
                await kernel.run(code, env, send, abandoned)

    async def restart(self) -> None:
        """Ends the cell that is running, if any. A removed context starts no new kernel."""
        if self.kernel and not self.kernel.ended:
            await self.kernel.kill()
        async with self.turn:
            if self.removed:
                await self.drop_kernel()
            else:
                await self.running_kernel()


class Contexts:
    def __init__(self) -> None:
        self.by_id: dict[str, Context] = {}
        self.defaults: dict[str, Context] = {}  # by language
        self.choosing = asyncio.Lock()

    def find(self, context_id: str) -> Context:
        if context_id not in self.by_id:
            raise Refusal(404, f"the context {context_id} was not found")
        return self.by_id[context_id]

    async def default(self, language: str | None) -> Context:
        """Returns the context of the cells that name none."""
        language = language_of(language)
        async with self.choosing:
            if language not in self.defaults or self.defaults[language].removed:
                self.defaults[language] = await self.create(language, None)
            return self.defaults[language]

    async def create(self, language: str | None, cwd: str | None) -> Context:
        language, folder = language_of(language), Path(HOME, cwd or HOME)
        if not folder.is_dir():
            raise Refusal(400, f"the context cannot start in {folder}, which is no folder")
        context = Context(language, kernel_for(language), str(folder))
        await context.restart()
        self.by_id[context.id] = context
        return context

    async def remove(self, context_id: str) -> None:
        context = self.find(context_id)
        del self.by_id[context_id]
        context.removed = True
        await context.restart()


def language_of(asked: str | None) -> str:
    name = (asked or PYTHON).strip().lower()
    return {"js": "javascript", "ts": "typescript", "python3": PYTHON}.get(name, name)


def kernel_for(language: str) -> str:
    """Also finds the kernels that a user has installed."""
    specs = KernelSpecManager().get_all_specs()
    kernels = {found["spec"]["language"].lower(): name for name, found in specs.items()} | {PYTHON: "python3"}
    if language not in kernels:
        raise Refusal(
            501,
            f"this sandbox has no Jupyter kernel for the language {language!r}, only for {', '.join(sorted(kernels))}; "
            "install one, or begin a Python cell with %%bash or %%script node",
        )
    return kernels[language]
