"""E2BSandboxClient, by itself and under an agent. The scripted model is the SDK's own."""

import io
import json
import subprocess
from pathlib import Path

import httpx
import pytest
from agents import RunConfig, Runner
from agents.extensions.sandbox.e2b import E2BSandboxClient, E2BSandboxClientOptions
from agents.sandbox import LocalSnapshotSpec, Manifest, SandboxAgent, SandboxRunConfig
from agents.sandbox.entries import Dir, File, LocalDir
from agents.sandbox.errors import ExecTimeoutError, WorkspaceReadNotFoundError
from agents.testing import ScriptedModel, assistant_message, function_call
from openai.types.responses import ResponseCustomToolCall

pytestmark = pytest.mark.anyio
client = E2BSandboxClient()
BYTES = bytes(range(256)) * 1024


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
async def session(tmp_path_factory):
    tools = tmp_path_factory.mktemp("tools")
    (tools / "greet").write_text("#!/bin/sh\necho hello $1\n")
    (tools / "greet").chmod(0o755)
    manifest = Manifest(entries={"docs": Dir(children={"a.txt": File(content=b"one\n")}), "tools": LocalDir(src=tools)})
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tools.parent)  # the SDK copies only from under the current folder
        async with await client.create(manifest=manifest, options=options(exposed_ports=(8000,))) as session:
            yield session


def options(**more):
    return E2BSandboxClientOptions(sandbox_type="e2b", timeout=1800, envs={"COLOUR": "red"}, **more)


async def sh(session, script, **more):
    result = await session.exec(script, **more)
    assert result.ok(), result
    return result.stdout.decode()


async def until(session, update, text):
    """Reads a process's output until it has said the text."""
    said = update.output
    for _ in range(20):
        if text in said:
            return update
        update = await session.pty_write_stdin(session_id=update.process_id, chars="")
        said += update.output
    pytest.fail(f"{said} lacks {text}")


async def test_exec(session):
    result = await session.exec("echo $COLOUR; pwd; id -un; echo oops >&2; exit 3")
    assert (result.stdout, result.stderr, result.exit_code) == (b"red\n/workspace\nuser\n", b"oops\n", 3)
    assert await sh(session, "id -un", user="root") == "root\n"
    with pytest.raises(ExecTimeoutError):
        await session.exec("sleep 600", timeout=1)


async def test_manifest(session):
    assert await sh(session, "cat docs/a.txt; tools/greet you") == "one\nhello you\n"


async def test_files(session):
    path = Path("new/deep/é b.bin")
    await session.mkdir(path.parent, parents=True)
    await session.write(path, io.BytesIO(BYTES))
    assert (await session.read(path)).read() == BYTES
    assert await session.read_bounded(path, max_bytes=3) == BYTES[:3]
    (entry,) = await session.ls(path.parent)
    assert (entry.path, entry.size, entry.owner) == (f"/workspace/{path}", len(BYTES), "user")
    await session.rm("new", recursive=True)
    with pytest.raises(WorkspaceReadNotFoundError):
        await session.read(path)


async def test_terminal(session):
    update = await session.pty_exec_start("stty size; read n; echo got $((n * 2)); sleep 600", tty=True, yield_time_s=1)
    terminal = (await until(session, update, b"24 80")).process_id
    await until(session, await session.pty_write_stdin(session_id=terminal, chars="21\n"), b"got 42")
    await until(session, await session.pty_write_stdin(session_id=terminal, chars="\x03"), b"$ ")
    update = await session.pty_write_stdin(session_id=terminal, chars="exit 7\n", yield_time_s=30)
    assert (update.process_id, update.exit_code) == (None, 7), update


async def test_port(session):
    await until(session, await session.pty_exec_start("python3 -um http.server 8000", yield_time_s=1), b"Serving")
    endpoint = await session.resolve_exposed_port(8000)
    assert not endpoint.tls and endpoint.host.endswith(".localhost")
    assert subprocess.check_output(["curl", "-fsS", endpoint.url_for("http") + "docs/a.txt"]) == b"one\n"
    await session.pty_terminate_all()
    assert httpx.get(f"http://127.0.0.1:{endpoint.port}", headers={"Host": endpoint.host}).status_code == 502


async def test_agent():
    patch = "*** Begin Patch\n*** Update File: sum.py\n@@\n-print(1 - 2)\n+print(1 + 2)\n*** End Patch\n"
    model = ScriptedModel(
        [
            [ResponseCustomToolCall(type="custom_tool_call", name="apply_patch", input=patch, call_id="patch")],
            [function_call("exec_command", {"cmd": "python3 sum.py", "yield_time_ms": 30000}, call_id="run")],
            [assistant_message("mended")],
        ]
    )
    manifest = Manifest(entries={"sum.py": File(content=b"print(1 - 2)\n")})
    config = RunConfig(sandbox=SandboxRunConfig(client=client, options=options()), tracing_disabled=True)
    result = await Runner.run(
        SandboxAgent(name="mender", model=model, default_manifest=manifest), "Mend it.", run_config=config
    )
    assert result.final_output == "mended"
    said = model.calls[-1].input[-1]["output"]
    assert "exited with code 0" in said and said.rstrip().endswith("\n3"), said


@pytest.mark.parametrize(
    ("how", "same_sandbox", "whole_machine"),
    [
        pytest.param({"workspace_persistence": "tar"}, False, False, id="tar"),
        pytest.param({"workspace_persistence": "snapshot"}, False, True, id="snapshot"),
        pytest.param({"pause_on_exit": True}, True, True, id="pause"),
    ],
)
async def test_resume(tmp_path, how, same_sandbox, whole_machine):
    async with await client.create(snapshot=LocalSnapshotSpec(base_path=tmp_path), options=options(**how)) as first:
        await first.write(Path("kept.bin"), io.BytesIO(BYTES))
        await sh(first, "touch ~/outside; setsid sleep 9999 >/dev/null 2>&1 &")
    stored = json.dumps(client.serialize_session_state(first.state))

    async with await client.resume(client.deserialize_session_state(json.loads(stored))) as second:
        second.state.pause_on_exit = False
        assert (second.state.sandbox_id == first.state.sandbox_id) == same_sandbox
        assert (await second.read(Path("kept.bin"))).read() == BYTES
        assert (await second.exec("test -e ~/outside")).ok() == whole_machine
        assert (await second.exec("pgrep -x sleep")).ok() == whole_machine
