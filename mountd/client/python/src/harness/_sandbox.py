"""A sandbox's operations."""

import contextlib
import errno
import logging
import os
import secrets
import shlex
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, Self, TypeVar

import msgspec

from . import _command, _turn
from ._arguments import (
    Command,
    Duration,
    GuestPath,
    Named,
    Ref,
    Side,
    Value,
    command_of,
    file_route,
    input_of,
    keys_of,
    milliseconds,
    new_name,
    paths_of,
    ref_of,
    segment,
)
from ._errors import CommandError, ConflictError, Error, TurnError, error
from ._job import AsyncJob
from ._link import Link, given, parse, read_as, refusal, settled
from ._records import (
    Bisection,
    Branch,
    Change,
    Commit,
    Entry,
    Event,
    JobInfo,
    Merge,
    Outcome,
    Result,
    SandboxInfo,
    Stats,
    Trial,
    Turn,
)

T = TypeVar("T")


class AsyncSandbox(Named):
    """A machine whose memory, processes and disk can be committed, checked out and forked."""

    def __init__(self, link: Link, described: object, *, made: bool) -> None:
        info = read_as(SandboxInfo, described)
        self.id, self.name = info.id, info.name
        self._link, self._route, self._made = link, "/sandboxes/" + segment(info.id), made

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._made:
            await _remove_all(self._link, [self.id])

    async def _call(self, method: str, rest: str, body: object = None, **query: Any) -> Any:
        return await self._link.call(method, self._route + rest, body, **query)

    # State and settings

    def keep(self) -> None:
        """Keeps the end of a with block from removing it."""
        self._made = False

    async def info(self) -> SandboxInfo:
        """Describes it as it is now."""
        return read_as(SandboxInfo, await self._call("GET", ""))

    async def stats(self) -> Stats:
        """Measures its CPU, memory, disk and traffic."""
        return read_as(Stats, await self._call("GET", "/stats"))

    async def set(self, /, **keys: Value) -> None:
        """Changes keys of `harness set`: all of them, or none."""
        await self._call("POST", "/settings", {"keys": keys_of(keys)})

    async def set_env(self, variables: Mapping[str, str | None]) -> None:
        """Changes the variables of later commands. None deletes one."""
        pairs = keys_of({"set": given(**variables)}) or {}
        await self._call("POST", "/env", {**pairs, "unset": [name for name in variables if variables[name] is None]})

    async def set_secret(self, name: str, value: str, hosts: str | Sequence[str] = ()) -> None:
        """Lets commands send a value to those hosts, though the variable of that name holds only a placeholder."""
        hosts = [hosts] if isinstance(hosts, str) else list(hosts)
        await self._call("PUT", "/secrets/" + segment(name), given(value=value, hosts=hosts or None))

    async def pause(self) -> None:
        """Saves the machine and frees its memory. Any use resumes it."""
        await self._call("POST", "/pause")

    async def stop(self) -> None:
        """Shuts the guest down, and keeps its disk."""
        await self._call("POST", "/stop")

    async def start(self) -> None:
        """Runs it, if it is stopped or paused."""
        await self._call("POST", "/start")

    async def remove(self) -> None:
        """Removes it. `harness restore` brings it back."""
        await self._call("DELETE", "")

    # Commands

    async def run(
        self,
        command: Command,
        *,
        stdin: str | bytes = b"",
        cwd: GuestPath | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        timeout: Duration | None = None,
        check: bool = True,
        echo: bool = False,
        on_stdout: _command.OnOutput | None = None,
        on_stderr: _command.OnOutput | None = None,
        max_output: int = 16 << 20,
    ) -> Result:
        """Runs a script, or a list of arguments, to its end. If the call is interrupted, the command is killed.

        With check, a failure raises CommandError. echo prints the output as it comes, and on_stdout
        and on_stderr get it in pieces. The result has the last max_output bytes of each.
        """
        result = await _command.run(
            self._link,
            self._route + "/exec/ws",
            _how(cwd, env, user, timeout) | {"command": command_of(command)},
            stdin.encode() if isinstance(stdin, str) else stdin,
            _command.Output(max_output, on_stdout, sys.stdout if echo else None),
            _command.Output(max_output, on_stderr, sys.stderr if echo else None),
        )
        if check and not result.ok:
            raise CommandError(_script(command), result)
        return result

    async def spawn(
        self,
        command: Command,
        *,
        name: str | None = None,
        stdin: str = "",
        cwd: GuestPath | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        timeout: Duration | None = None,
    ) -> AsyncJob:
        """Starts a command in the background, and returns at once."""
        name = name or "job-" + secrets.token_hex(4)
        body = _how(cwd, env, user, None) | {"name": name, "command": _script(command), "stdin": stdin}
        await self._call("POST", "/jobs", body)
        job = AsyncJob(self._link, self._route, name)
        try:
            await self._call("POST", f"/jobs/{segment(name)}/start", given(timeout_ms=milliseconds(timeout)))
        except BaseException:
            with contextlib.suppress(Error):
                await self._link.clean_up(job.remove())
            raise
        return job

    async def job(self, name: str) -> AsyncJob:
        """Finds a job by name."""
        job = AsyncJob(self._link, self._route, name)
        await job.info()
        return job

    async def jobs(self) -> list[JobInfo]:
        """Lists the jobs, those of run too."""
        return read_as(list[JobInfo], await self._call("GET", "/jobs"))

    # Files. A relative path starts where commands do, and ~ is the user's home.

    async def _file(
        self, method: str, path: GuestPath, content: bytes | None = None, **query: Any
    ) -> tuple[bytes, bool]:
        """Returns the answer, and whether that is JSON."""
        params = given(relative=not os.fspath(path).startswith("/"), **query)
        async with self._link.open(method, self._route + file_route(path), params=params, content=content) as reply:
            return await reply.whole(), reply.response.headers.get("Content-Type", "").startswith("application/json")

    async def read(self, path: GuestPath) -> str:
        """Reads a file of UTF-8."""
        return (await self.read_bytes(path)).decode()

    async def read_bytes(self, path: GuestPath) -> bytes:
        """Reads a file."""
        content, is_listing = await self._file("GET", path)
        if is_listing:
            raise error("EISDIR", f"{os.fspath(path)!r} is a folder; use listdir")
        return content

    async def write(self, path: GuestPath, content: str | bytes, *, user: str | None = None) -> None:
        """Replaces a file in one step, and makes the missing folders. What is new belongs to the user."""
        await self._file("PUT", path, content.encode() if isinstance(content, str) else content, user=user)

    async def listdir(self, path: GuestPath = ".") -> list[Entry]:
        """Lists a folder, by name."""
        content, is_listing = await self._file("GET", path)
        if not is_listing:
            raise error("ENOTDIR", f"{os.fspath(path)!r} is not a folder")
        return read_as(list[Entry], parse(content))

    async def unlink(self, path: GuestPath) -> None:
        """Removes a file, a link or an empty folder."""
        await self._file("DELETE", path)

    # History

    async def commit(self, message: str = "") -> Commit:
        """Saves memory, processes and disk as of this instant."""
        return read_as(Commit, await self._call("POST", "/snapshots", {"message": message}))

    async def log(self, ref: Ref = "HEAD") -> list[Commit]:
        """Lists a commit and its ancestors, newest first."""
        return read_as(list[Commit], await self._call("GET", "/snapshots", ref=ref_of(ref)))

    async def checkout(self, ref: Ref, *, force: bool = False, boot: bool = False) -> None:
        """Puts the machine back. Unless it is forced, checkout("-") undoes it. boot leaves the commit's memory out."""
        await self._call("POST", "/branch", {"target": ref_of(ref), "force": force, "boot": boot})

    async def branch(self, name: str, ref: Ref | None = None, *, force: bool = False, switch: bool = False) -> None:
        """Makes a branch, or with force moves one. With switch it becomes the current one."""
        await self._call("POST", "/branches", given(name=name, ref=ref_of(ref), force=force, switch=switch))

    async def branches(self) -> list[Branch]:
        """Lists the branches, by name."""
        return read_as(list[Branch], await self._call("GET", "/branches"))

    @contextlib.asynccontextmanager
    async def transaction(self, message: str = "before a transaction") -> AsyncIterator[Commit]:
        """Commits, and puts the machine and its branch back to that commit if the block raises or is cancelled.

        After that, checkout("-") brings back the state in which it failed.
        """
        before = await self.commit(message)
        branch = (await self.info()).branch
        try:
            yield before
        except GeneratorExit:
            raise  # the garbage collector's, which may come at any time
        except BaseException:
            back = self.branch(branch, before, force=True, switch=True) if branch else self.checkout(before)
            await self._link.clean_up(back)
            raise

    async def diff(
        self,
        old: Side | None = None,
        new: Side | None = None,
        *,
        paths: GuestPath | Iterable[GuestPath] = (),
        workspace: bool = False,
        patch: bool = False,
    ) -> list[Change]:
        """Lists the files that differ between old, by default head, and new, by default the live disk."""
        sides = {"from": ref_of(old), "to": ref_of(new)}
        found = await self._call("GET", "/diff", None, path=paths_of(paths), workspace=workspace, patch=patch, **sides)
        return read_as(list[Change], found.get("changes", []))

    async def merge(
        self,
        source: Side,
        *,
        paths: GuestPath | Iterable[GuestPath] = (),
        prefer: Literal["ours", "theirs"] | None = None,
        dry_run: bool = False,
    ) -> Merge:
        """Brings in another side's changes to the paths, and leaves them uncommitted.

        The default is /workspace or, if neither side has one, the folder where commands start.
        Conflicts raise ConflictError, unless a side is preferred or it is a dry run.
        """
        body = {"ref": ref_of(source), "paths": paths_of(paths), "dry_run": dry_run} | (
            {prefer: True} if prefer else {}
        )
        merge = read_as(Merge, await self._call("POST", "/merge", body))
        if merge.conflicts and not dry_run:
            raise ConflictError(merge)
        if merge.elsewhere and not (merge.changes or dry_run):
            note = "%s: nothing new in %s; to merge what changed elsewhere, give paths: %s"
            logging.getLogger("harness").warning(note, self.name, merge.paths[0], ", ".join(merge.elsewhere))
        return merge

    # Forks. The keys that they take are ttl, labels and net.

    async def fork(
        self, /, name: str | None = None, *, ref: Ref | None = None, no_history: bool = False, **keys: Value
    ) -> "AsyncSandbox":
        """Makes a running copy, of this instant or of a commit. A with block removes it at its end."""
        body = given(name=name or new_name(), ref=ref_of(ref), no_history=no_history, keys=keys_of(keys))
        async with removed_if_interrupted(self._link, [] if name else [body["name"]]):
            return AsyncSandbox(self._link, await self._call("POST", "/forks", body), made=True)

    async def forks(
        self,
        /,
        count: int,
        *,
        prefix: str | None = None,
        ref: Ref | None = None,
        no_history: bool = False,
        **keys: Value,
    ) -> "AsyncForks":
        """Makes so many copies of one instant: all of them, or none. A with block removes them at its end."""
        body = given(
            count=count, prefix=prefix or new_name(), ref=ref_of(ref), no_history=no_history, keys=keys_of(keys)
        )
        names = () if prefix else (f"{body['prefix']}-{i + 1}" for i in range(count))
        async with removed_if_interrupted(self._link, names):
            made = await self._call("POST", "/forks/batch", body)
        return AsyncForks(AsyncSandbox(self._link, described, made=True) for described in made)

    async def map(
        self,
        /,
        command: Command,
        inputs: int | Iterable[str | float | os.PathLike[str]],
        *,
        score: Command | None = None,
        score_user: str | None = None,
        keep: Literal["first", "passed", "failed", "all"] | None = None,
        parallel: int | None = None,
        ref: Ref | None = None,
        no_history: bool = False,
        cwd: GuestPath | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        timeout: Duration | None = None,
        max_output: int | None = None,
        on_result: Callable[[Outcome], object] | None = None,
        **keys: Value,
    ) -> list[Outcome]:
        """Runs a command in a fork for each input, or in so many forks, and returns the outcomes in their order.

        A fork gets HARNESS_INDEX, and its input in HARNESS_INPUT and on stdin. score runs afterwards, on a fresh boot
        of its disk, and decides whether it passed. It runs as score_user or the sandbox's user, whatever user is.
        The forks that are not kept are removed, also on an interruption.
        """
        if isinstance(inputs, str):
            raise TypeError("inputs takes a list of texts, or a number of forks")
        body = {"count": inputs} if isinstance(inputs, int) else given(inputs=[input_of(each) for each in inputs])
        if body in ({"count": 0}, {"inputs": []}):
            return []
        body |= _how(cwd, env, user, timeout)
        body |= given(command=command_of(command), score=None if score is None else command_of(score), keep=keep)
        body |= given(score_user=score_user, parallel=parallel, ref=ref_of(ref), no_history=no_history)
        body |= given(max_output=max_output, keys=keys_of(keys))
        outcomes, _ = await self._gather("/map", body, Outcome, on_result)
        return sorted(outcomes, key=lambda outcome: outcome.index)

    async def bisect(
        self,
        /,
        good: Ref,
        bad: Ref,
        command: Command,
        *,
        cwd: GuestPath | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        timeout: Duration | None = None,
        on_result: Callable[[Trial], object] | None = None,
        **keys: Value,
    ) -> Bisection:
        """Finds the first commit in whose fork the command fails. The exit code 125 skips a commit."""
        body = given(good=ref_of(good), bad=ref_of(bad), command=command_of(command), keys=keys_of(keys))
        trials, done = await self._gather("/bisect", body | _how(cwd, env, user, timeout), Trial, on_result)
        return msgspec.structs.replace(read_as(Bisection, done), trials=trials)

    async def _gather(
        self, rest: str, body: object, kind: type[T], on_result: Callable[[T], object] | None
    ) -> tuple[list[T], Any]:
        """Returns the results that a route streams, and its last word."""
        results = []
        async with self._link.open("POST", self._route + rest, json=body) as reply:
            while "done" not in (line := await reply.next_object()):
                if "error" in line:
                    raise refusal(line)
                if "result" in line:
                    results.append(read_as(kind, line["result"]))
                    if on_result:
                        await settled(on_result(results[-1]))
        return results, line["done"]

    # The audit trail

    async def events(self, *, after: int = 0) -> list[Event]:
        """Lists who did what to it, oldest first, after the event of that ID."""
        return read_as(list[Event], await self._call("GET", "/events", after=after))

    async def watch(self, *, after: int = 0) -> AsyncGenerator[Event, None]:
        """Yields what events lists, and then each event as it comes."""
        async with self._link.open("GET", self._route + "/events/stream", params={"after": after}) as reply:
            while True:
                yield read_as(Event, await reply.next_object(b"data: "))

    # Agents

    async def prompt(
        self,
        text: str,
        *,
        session: str | None = None,
        harness: str | None = None,
        model: str | None = None,
        max_turns: int | None = None,
        timeout: Duration | None = None,
        check: bool = True,
        on_event: _turn.OnEvent | None = None,
        approve: _turn.Approve | None = None,
    ) -> Turn:
        """Has a coding agent take a turn, which ends in a commit. If the call is interrupted, the turn is cancelled.

        With no session it starts a conversation. With check, a failure raises TurnError.
        approve decides each tool call of a sandbox that has approval="ask".
        """
        body = given(prompt=text, conversation_id=session, harness=harness, model=model, max_turns=max_turns)
        turn = await _turn.run(self._link, self.id, body | given(timeout_ms=milliseconds(timeout)), on_event, approve)
        if check and turn.error:
            raise TurnError(turn)
        return turn


class AsyncForks(list[AsyncSandbox]):
    """A list of forks. A with block removes those that are in it at its end, and were not kept."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self:
            await _remove_all(self[0]._link, [fork.id for fork in self if fork._made])


def _how(
    cwd: GuestPath | None, env: Mapping[str, str] | None, user: str | None, timeout: Duration | None
) -> dict[str, Any]:
    return given(
        cwd=cwd and os.fspath(cwd), env=dict(env) if env else None, user=user, timeout_ms=milliseconds(timeout)
    )


def _script(command: Command) -> str:
    words = command_of(command)
    return words if isinstance(words, str) else shlex.join(words)


async def _remove_all(link: Link, names: Iterable[str]) -> None:
    """Tries them all before it raises the first failure. One that is gone already is no failure."""
    failures = []

    async def remove() -> None:
        for name in names:
            try:
                await link.call("DELETE", "/sandboxes/" + segment(name))
            except Error as failure:
                if failure.errno != errno.ENOENT:
                    failures.append(failure)

    await link.clean_up(remove())
    if failures:
        raise failures[0]


@contextlib.asynccontextmanager
async def removed_if_interrupted(link: Link, names: Iterable[str]) -> AsyncIterator[None]:
    """The daemon finishes making what nobody waits for any more. Give only names that can be nobody else's."""
    try:
        yield
    except (Exception, GeneratorExit):
        raise
    except BaseException:
        with contextlib.suppress(Error):
            await _remove_all(link, names)
        raise
