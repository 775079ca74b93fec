"""The sandbox "harness" of Inspect AI, which finds this module by its entry point."""

import errno
import os
import shlex
import tomllib
from pathlib import Path
from typing import Any, Literal, overload

from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxConnection,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
    sandboxenv,
)
from pydantic import BaseModel

from . import AsyncClient, AsyncSandbox, Error, Result

_LABEL = "inspect"
_NOT_RUNNABLE, _NOT_FOUND = 126, 127
_FILE_TIME = 600
# The image's PATH may lead to a folder that the model can write, and messages must be those of strerror.
_TOOLS = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LC_ALL": "C"}
_FILE_ERRORS = (errno.ENOENT, errno.EACCES, errno.EPERM, errno.EISDIR, errno.ENOTDIR, errno.EROFS, errno.ENOSPC)


class Config(BaseModel, frozen=True, extra="allow"):
    """The arguments of harness.create. As with Inspect's Docker sandbox, there is no network unless it is asked for."""

    image: str | None = None
    net: str = "none"


@sandboxenv(name="harness")
class HarnessSandbox(SandboxEnvironment):
    """One sample's sandbox. A solver or a scorer commits and forks it with sandbox().as_type(HarnessSandbox).box."""

    def __init__(self, box: AsyncSandbox) -> None:
        super().__init__()
        self.box = box

    @classmethod
    def config_files(cls) -> list[str]:
        return ["harness.toml"]

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> BaseModel:
        return Config(**config)

    @classmethod
    def default_concurrency(cls) -> int:
        return 2 * (os.cpu_count() or 1)

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        keys = _read_config(config).model_dump()
        keys["labels"] = {**keys.get("labels", {}), _LABEL: task_name}
        return {"default": cls(await AsyncClient().create(**keys))}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for environment in environments.values():
            await environment.as_type(cls).box.__aexit__()

    @classmethod
    async def cli_cleanup(cls, id: str | None) -> None:
        client = AsyncClient()
        for box in [await client.get(id)] if id else await client.sandboxes({_LABEL: None}):
            await box.remove()
            print("removed", box.name)

    async def connection(self, *, user: str | None = None) -> SandboxConnection:
        command = ["harness", "exec", "--pty", "-s", self.box.name, *(["--user", user] if user else [])]
        return SandboxConnection(type="harness", command=shlex.join(command))

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        most = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
        try:
            ran = await self.box.run(
                cmd, stdin=input or b"", cwd=cwd, env=env, user=user, timeout=timeout, check=False, max_output=most
            )
        except Error as failure:
            if failure.errno in (errno.ENOEXEC, errno.EINVAL, errno.E2BIG):  # the caller's user, folder or arguments
                return ExecResult(False, _NOT_RUNNABLE, "", str(failure))
            raise SandboxUnavailableError(str(failure)) from failure
        if ran.timed_out:
            raise SandboxTimeoutError("the command timed out", ran.stdout + ran.stderr, reason="command")
        if ran.exit_code == _NOT_RUNNABLE and ran.stderr == f"harness: {cmd[0]}: permission denied\n":
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), cmd[0])
        return ExecResult(ran.ok, ran.exit_code, ran.stdout, ran.stderr)

    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        script = 'mkdir -p -- "$2" && exec tee -- "$1" >/dev/null'
        await self._on_file(script, file, user, stdin=contents)

    @overload
    async def read_file(self, file: str, text: Literal[True] = True, *, user: str | None = None) -> str: ...

    @overload
    async def read_file(self, file: str, text: Literal[False], *, user: str | None = None) -> bytes: ...

    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> str | bytes:
        most, size = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE, 0

        def count(piece: bytes) -> None:
            nonlocal size
            size += len(piece)
            if size > most:
                raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)

        ran = await self._on_file('exec cat -- "$1"', file, user, on_stdout=count, max_output=most)
        return ran.stdout_bytes.decode() if text else ran.stdout_bytes

    async def _on_file(self, script: str, file: str, user: str | None, **options: Any) -> Result:
        """Inspect wants a user's permissions enforced, so that user's process opens the file."""
        path = os.path.join(".", file)  # or "-" would be stdin
        command = ["/bin/sh", "-c", script, "sh", path, os.path.dirname(path)]
        try:
            # The model may have put a FIFO there.
            ran = await self.box.run(command, env=_TOOLS, user=user, timeout=_FILE_TIME, check=False, **options)
        except Error as failure:
            kind = SandboxUserUnsupportedError if user and failure.errno == errno.ENOEXEC else SandboxUnavailableError
            raise kind(str(failure)) from failure
        if ran.ok:
            return ran
        if ran.timed_out:
            raise SandboxTimeoutError(f"{file} took over {_FILE_TIME} seconds", reason="command")
        if ran.exit_code in (_NOT_RUNNABLE, _NOT_FOUND):
            raise SandboxUnavailableError(f"the image needs sh, cat, tee and mkdir: {ran.stderr.strip()}")
        for number in _FILE_ERRORS:
            if ran.stderr.rstrip().endswith(os.strerror(number)):
                raise OSError(number, os.strerror(number), file)
        raise OSError(errno.EIO, ran.stderr.strip(), file)


def _read_config(config: SandboxEnvironmentConfigType | None) -> Config:
    """A text is a TOML file if it ends so, and else an image."""
    if isinstance(config, BaseModel):
        return Config(**config.model_dump())
    if config and config.endswith(".toml"):
        return Config(**tomllib.loads(Path(config).read_text("utf-8-sig")))
    return Config(image=config)
