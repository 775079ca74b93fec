"""What the daemon answers. A field that a newer daemon adds is passed over."""

from datetime import datetime
from typing import Literal

from msgspec import Struct, field


class Record(Struct, frozen=True, repr_omit_defaults=True):
    pass


class SandboxInfo(Record, frozen=True):
    id: str
    name: str
    status: str  # starting, ready or error
    state: str  # running, paused or stopped
    head: str
    branch: str  # empty when detached
    backend: str
    image: str
    cpus: int
    memory: int
    disk: int
    user: str
    work_dir: str
    created_at: datetime
    labels: dict[str, str] = field(default_factory=dict)
    expires_at: datetime | None = None
    parent: str = ""
    error: str = ""


class Stats(Record, frozen=True):
    """What a sandbox uses. Sizes are in bytes, and 100 percent is one whole CPU."""

    cpu_seconds: float
    cpu_percent: float
    memory_used: int
    disk_used: int
    received: int
    sent: int


class Result(Record, frozen=True):
    """How a command ended. In stdout and stderr, U+FFFD stands for bytes that are not UTF-8."""

    exit_code: int
    stdout: str = ""
    stderr: str = ""
    timed_out: bool = False
    truncated: bool = False  # only the end of an output is here
    _stdout: bytes | None = field(default=None, name="stdout_base64")
    _stderr: bytes | None = field(default=None, name="stderr_base64")

    @property
    def ok(self) -> bool:
        return self.exit_code == 0

    @property
    def stdout_bytes(self) -> bytes:
        return self._stdout or self.stdout.encode()

    @property
    def stderr_bytes(self) -> bytes:
        return self._stderr or self.stderr.encode()


class Outcome(Result, frozen=True, kw_only=True):
    """What happened in one fork of a map."""

    index: int  # from 1
    input: str = ""
    passed: bool
    score: Result | None = None
    sandbox: str  # the fork's name
    kept: bool = False
    error: str = ""  # why the command could not be run


class JobInfo(Record, frozen=True):
    name: str
    status: str  # new, running, exit N, signal N, timeout, lost or error TEXT
    created_at: datetime
    exit_code: int | None = None
    command: str = ""
    started_at: datetime | None = None
    ended_at: datetime | None = None


class Entry(Record, frozen=True):
    name: str
    type: Literal["file", "folder", "link", "other"]


class Commit(Record, frozen=True):
    id: str
    message: str
    created_at: datetime
    parent: str = ""
    automatic: bool = False
    disk_only: bool = False


class Branch(Record, frozen=True):
    name: str
    commit: str = field(name="snapshot_id")
    current: bool = False


class Change(Record, frozen=True):
    status: str  # A, M or D
    path: str
    patch: str = ""


class Conflict(Record, frozen=True):
    path: str
    reason: str


class Merge(Record, frozen=True):
    changes: list[Change] = field(default_factory=list)
    conflicts: list[Conflict] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)  # that it looked at
    elsewhere: list[str] = field(default_factory=list)  # changed outside them and not merged, if you named none
    before: str = ""  # the commit that undoes it


class Trial(Result, frozen=True, kw_only=True):
    """One run of a bisection's command."""

    commit: Commit
    verdict: Literal["good", "bad", "skip", "abort"]


class Bisection(Record, frozen=True):
    first_bad: Commit | None = None  # None if skipped commits hide it among the candidates
    candidates: list[Commit] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)
    note: str = ""  # if the damage may have been done in a commit that could not be tested


class Event(Record, frozen=True):
    """One entry of the audit trail."""

    id: int
    time: datetime
    who: str
    action: str
    facts: dict[str, str] = field(default_factory=dict)
    error: str = ""


class Part(Record, frozen=True):
    type: str  # text, tool_call or tool_result
    text: str = ""
    tool_name: str = ""
    tool_input: str = ""  # JSON


class AgentEvent(Record, frozen=True):
    """One thing that happened in an agent's turn."""

    type: str
    timestamp: datetime
    session: str = field(name="session_id")
    content: list[Part] = field(default_factory=list)
    delta: str = ""
    item_kind: str = ""
    item_status: str = ""
    tool_kind: str = ""
    request_id: str = ""
    behavior: str = ""
    commit: str = ""
    cost_usd: float | None = None
    error: str = field(default="", name="error_message")

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.content)


class Turn(Record, frozen=True):
    """An agent's answer to one prompt."""

    text: str
    session: str  # give it to the next prompt, to go on with the conversation
    commit: str
    cost_usd: float | None = None
    error: str = ""
