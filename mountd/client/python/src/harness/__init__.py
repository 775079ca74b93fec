"""Commit, check out and fork running machines.

    with harness.create() as box:
        print(box.run("uname -a").stdout)

Client, Sandbox and Job block. AsyncClient, AsyncSandbox and AsyncJob have the same methods, to await.
"""

from ._blocking import Client, Forks, Job, Sandbox, create
from ._client import AsyncClient
from ._errors import CommandError, ConflictError, Error, TurnError
from ._job import AsyncJob
from ._records import (
    AgentEvent,
    Bisection,
    Branch,
    Change,
    Commit,
    Conflict,
    Entry,
    Event,
    JobInfo,
    Merge,
    Outcome,
    Part,
    Result,
    SandboxInfo,
    Stats,
    Trial,
    Turn,
)
from ._sandbox import AsyncForks, AsyncSandbox

__all__ = [
    "AgentEvent",
    "AsyncClient",
    "AsyncForks",
    "AsyncJob",
    "AsyncSandbox",
    "Bisection",
    "Branch",
    "Change",
    "Client",
    "CommandError",
    "Commit",
    "Conflict",
    "ConflictError",
    "Entry",
    "Error",
    "Event",
    "Forks",
    "Job",
    "JobInfo",
    "Merge",
    "Outcome",
    "Part",
    "Result",
    "Sandbox",
    "SandboxInfo",
    "Stats",
    "Trial",
    "Turn",
    "TurnError",
    "create",
]
