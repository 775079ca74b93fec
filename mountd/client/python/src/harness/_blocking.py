"""The blocking classes. Each method is that of the async class, run on a Link that never suspends."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterator
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from ._arguments import Named
from ._client import AsyncClient
from ._job import AsyncJob
from ._sandbox import AsyncForks, AsyncSandbox

P = ParamSpec("P")
T = TypeVar("T")
U = TypeVar("U")


def _finish(work: Awaitable[T]) -> T:
    steps = work.__await__()
    try:
        next(steps)
    except StopIteration as finished:
        result: T = finished.value
        return result
    with contextlib.suppress(RuntimeError):  # its cleanup may not finish
        steps.close()
    raise TypeError("a blocking call cannot await an async callback; use AsyncClient")


def _giving(
    wrap: Callable[[T], U], method: Callable[Concatenate[Any, P], Awaitable[T]]
) -> Callable[Concatenate[Any, P], U]:
    @functools.wraps(method)
    def blocking(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> U:
        return wrap(_finish(method(self._async, *args, **kwargs)))

    return blocking


def _call(method: Callable[Concatenate[Any, P], Awaitable[T]]) -> Callable[Concatenate[Any, P], T]:
    return _giving(lambda result: result, method)


def _iterator(
    method: Callable[Concatenate[Any, P], AsyncGenerator[T, None]],
) -> Callable[Concatenate[Any, P], Generator[T, None, None]]:
    @functools.wraps(method)
    def blocking(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> Generator[T, None, None]:
        items = method(self._async, *args, **kwargs)
        try:
            with contextlib.suppress(StopAsyncIteration):
                while True:
                    yield _finish(anext(items))
        finally:
            _finish(items.aclose())

    return blocking


def _block(
    method: Callable[Concatenate[Any, P], contextlib.AbstractAsyncContextManager[T]],
) -> Callable[Concatenate[Any, P], contextlib.AbstractContextManager[T]]:
    @functools.wraps(method)
    def blocking(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        manager = method(self._async, *args, **kwargs)
        value = _finish(manager.__aenter__())
        try:
            yield value
        except BaseException as raised:
            _finish(manager.__aexit__(type(raised), raised, raised.__traceback__))
            raise
        _finish(manager.__aexit__(None, None, None))

    return contextlib.contextmanager(blocking)


class Job:
    __doc__ = AsyncJob.__doc__

    def __init__(self, job: AsyncJob) -> None:
        self._async, self.name = job, job.name

    def __repr__(self) -> str:
        return f"<Job {self.name}>"

    info = _call(AsyncJob.info)
    wait = _call(AsyncJob.wait)
    output = _call(AsyncJob.output)
    follow = _iterator(AsyncJob.follow)
    kill = _call(AsyncJob.kill)
    remove = _call(AsyncJob.remove)


def _sandbox(sandbox: AsyncSandbox) -> Sandbox:
    return Sandbox(sandbox)


def _sandboxes(sandboxes: list[AsyncSandbox]) -> list[Sandbox]:
    return [Sandbox(sandbox) for sandbox in sandboxes]


def _forks(forks: AsyncForks) -> Forks:
    return Forks(_sandboxes(forks))


class Sandbox(Named):
    __doc__ = AsyncSandbox.__doc__

    def __init__(self, sandbox: AsyncSandbox) -> None:
        self._async, self.id, self.name = sandbox, sandbox.id, sandbox.name

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        _finish(self._async.__aexit__())

    def keep(self) -> None:
        """Keeps the end of a with block from removing it."""
        self._async.keep()

    info = _call(AsyncSandbox.info)
    stats = _call(AsyncSandbox.stats)
    set = _call(AsyncSandbox.set)
    set_env = _call(AsyncSandbox.set_env)
    set_secret = _call(AsyncSandbox.set_secret)
    pause = _call(AsyncSandbox.pause)
    stop = _call(AsyncSandbox.stop)
    start = _call(AsyncSandbox.start)
    remove = _call(AsyncSandbox.remove)

    run = _call(AsyncSandbox.run)
    spawn = _giving(Job, AsyncSandbox.spawn)
    job = _giving(Job, AsyncSandbox.job)
    jobs = _call(AsyncSandbox.jobs)

    read = _call(AsyncSandbox.read)
    read_bytes = _call(AsyncSandbox.read_bytes)
    write = _call(AsyncSandbox.write)
    listdir = _call(AsyncSandbox.listdir)
    unlink = _call(AsyncSandbox.unlink)

    commit = _call(AsyncSandbox.commit)
    log = _call(AsyncSandbox.log)
    checkout = _call(AsyncSandbox.checkout)
    branch = _call(AsyncSandbox.branch)
    branches = _call(AsyncSandbox.branches)
    transaction = _block(AsyncSandbox.transaction)
    diff = _call(AsyncSandbox.diff)
    merge = _call(AsyncSandbox.merge)

    fork = _giving(_sandbox, AsyncSandbox.fork)
    forks = _giving(_forks, AsyncSandbox.forks)
    map = _call(AsyncSandbox.map)
    bisect = _call(AsyncSandbox.bisect)

    events = _call(AsyncSandbox.events)
    watch = _iterator(AsyncSandbox.watch)
    prompt = _call(AsyncSandbox.prompt)


class Forks(list[Sandbox]):
    __doc__ = AsyncForks.__doc__

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        _finish(AsyncForks(fork._async for fork in self).__aexit__())


class _ClientThatBlocks(AsyncClient):
    _blocking = True


class Client:
    __doc__ = AsyncClient.__doc__

    def __init__(
        self, url: str | None = None, token: str | None = None, *, ca_file: str | os.PathLike[str] | None = None
    ) -> None:
        self._async = _ClientThatBlocks(url, token, ca_file=ca_file)

    create = _giving(_sandbox, AsyncClient.create)
    get = _giving(_sandbox, AsyncClient.get)
    sandboxes = _giving(_sandboxes, AsyncClient.sandboxes)
    request = _call(AsyncClient.request)


def _on_new_client(method: Callable[Concatenate[Any, P], T]) -> Callable[P, T]:
    def function(*args: P.args, **kwargs: P.kwargs) -> T:
        return method(Client(), *args, **kwargs)

    function.__doc__ = method.__doc__
    return function


create = _on_new_client(Client.create)
