import asyncio
import errno
import os
import pickle
import signal
from pathlib import PurePosixPath

import harness
import pytest
from conftest import eventually


def test_a_script_and_arguments(box):
    ran = box.run('echo "$A"; pwd; cat >&2', env={"A": "a 'b'\n$c"}, cwd=PurePosixPath("/etc"), stdin="naïve")
    assert ran == harness.Result(0, "a 'b'\n$c\n/etc\n", "naïve")
    assert box.run(["printf", "%s|", "$HOME", "a b", ""]).stdout == "$HOME|a b||"
    assert box.run("id -u", user="4242").stdout == "4242\n"


def test_a_failure_raises_with_what_it_said(box):
    with pytest.raises(harness.CommandError, match=r"exited with 3:\nno \\x1b\[2J") as raised:
        box.run(r"printf 'no \033[2J' >&2; exit 3")
    assert pickle.loads(pickle.dumps(raised.value)).result.exit_code == 3
    assert box.run(["missing"], check=False).exit_code == 127


def test_a_timeout_is_not_the_exit_code_124(box):
    assert not box.run("exit 124", check=False).timed_out
    with pytest.raises(harness.CommandError, match="timed out"):
        box.run("sleep 600", timeout=0)


def test_bytes_go_in_and_out_at_once(box):
    noise, pieces = os.urandom(5 << 20), []
    ran = box.run(["cat"], stdin=noise, on_stdout=pieces.append, max_output=1000)
    assert b"".join(pieces) == noise
    assert (ran.stdout_bytes, ran.truncated) == (noise[-1000:], True)
    assert box.run(["true"], stdin=noise).ok


def test_echo_prints(box, capsys):
    box.run("echo é; echo b >&2", echo=True)
    assert capsys.readouterr() == ("é\n", "b\n")


def test_a_command_that_cannot_start(box):
    with pytest.raises(harness.Error, match="nobody-here") as raised:
        box.run("true", user="nobody-here")
    assert raised.value.errno == errno.ENOEXEC
    with pytest.raises(harness.Error, match="EINVAL"):
        box.run([])
    with pytest.raises(harness.Error, match="E2BIG"):
        box.run("#" * (4 << 20))


def statuses(box, word):
    return [job.status for job in box.jobs() if word in job.command]


def test_ctrl_c_kills_the_command(box):
    with pytest.raises(KeyboardInterrupt):
        box.run("echo; sleep 601", on_stdout=lambda _: signal.raise_signal(signal.SIGINT))
    eventually(lambda: statuses(box, "601") == ["signal 9"])


@pytest.mark.anyio
async def test_cancelling_kills_the_command(box, async_box):
    began = asyncio.Event()
    task = asyncio.create_task(async_box.run("echo; sleep 602", on_stdout=lambda _: began.set()))
    await began.wait()
    assert box.run("echo blocking calls work inside a loop").ok
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await asyncio.to_thread(eventually, lambda: statuses(box, "602") == ["signal 9"])


@pytest.mark.anyio
async def test_commands_run_at_once_and_outlast_the_default_timeout_of_httpx(async_box):
    # The reader ends only if the writer runs beside it.
    await async_box.run("mkfifo /run/pipe")
    job = await async_box.spawn("sleep 5.2; echo late >/run/pipe")
    read, ended = await asyncio.gather(async_box.run("cat /run/pipe"), job.wait())
    assert (read.stdout, ended.exit_code) == ("late\n", 0)


def test_jobs(box):
    job = box.spawn(["sh", "-c", "cat; echo $A >&2; exec sleep 600"], name="a.b", stdin="one\ntwo\n", env={"A": "b c"})
    assert next(job.follow("stderr")) == "b c\n"
    assert (job.info().status, job.info().exit_code) == ("running", None)
    box.job("a.b").kill(signal.SIGKILL)
    assert job.wait().exit_code == 137
    assert ("".join(job.follow()), job.output(tail=1)) == ("one\ntwo\n", "two\n")
    with pytest.raises(FileExistsError):
        box.spawn("true", name="a.b")
    job.remove()
    with pytest.raises(FileNotFoundError):
        box.job("a.b")


@pytest.mark.parametrize("name", ["a b", "a?b=c#d", "100%2F", "...", "é\n\\", "-", "files//x", "x/../y"])
def test_paths_stay_text(box, name):
    box.run("mkdir -p /tmp/odd/x")
    box.write(f"/tmp/odd/{name}", name)
    assert box.run(["cat", f"/tmp/odd/{name}"]).stdout == box.read(f"/tmp/odd/{name}") == name


def test_files(box):
    box.write("/root/new/bytes", b"\xff\r\n", user="4242")
    assert box.read_bytes("~/new/bytes") == box.read_bytes(PurePosixPath("../root/new/bytes")) == b"\xff\r\n"
    assert box.run("stat -c %u new/bytes").stdout == "4242\n"
    assert harness.Entry("new", "folder") in box.listdir()
    assert harness.Entry("root", "folder") in box.listdir("/")
    with pytest.raises(IsADirectoryError):
        box.read("new")
    with pytest.raises(IsADirectoryError):
        box.write("newer/", "")
    with pytest.raises(NotADirectoryError):
        box.listdir("new/bytes")
    box.unlink("new/bytes")
    assert box.listdir("new") == []
    with pytest.raises(FileNotFoundError, match="new/bytes") as raised:
        box.read("new/bytes")
    copy = pickle.loads(pickle.dumps(raised.value))
    assert isinstance(copy, harness.Error) and isinstance(copy, FileNotFoundError)
    assert (copy.errno, copy.code, copy.strerror) == (errno.ENOENT, "ENOENT", raised.value.strerror)


def test_events(box):
    seen = box.events()[-1].id
    box.branch("watched")
    first = box.events(after=seen)[0]
    assert first.id > seen
    events = box.watch(after=seen)
    assert next(events) == first
    box.run("exit 42", check=False)
    assert any(event.facts.get("status") == "exit 42" for event in events)
    events.close()
