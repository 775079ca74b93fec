"""Commands, terminals, files and watches, through E2B's Python SDK. Takes a running sandbox's name."""

import asyncio
import http.client
import io
import json
import os
import socket
import subprocess
import sys
import urllib.parse
import urllib.request
from contextlib import contextmanager

from e2b import (
    AsyncSandbox,
    AuthenticationException,
    CommandExitException,
    FileType,
    InvalidArgumentException,
    NotFoundException,
    PtySize,
    Sandbox,
    SandboxException,
    TimeoutException,
)

box = Sandbox.connect(sys.argv[1])
commands, files = box.commands, box.files
USER = f"py{os.getpid()}"
HOME = f"/home/{USER}"


def same(got, want):
    assert got == want, f"got {got!r}, want {want!r}"


@contextmanager
def raises(kind, words=""):
    try:
        yield
    except kind as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"no {kind.__name__}")


def sh(script):
    return commands.run(script, user=USER).stdout


def check_commands():
    same(sh("id -un; pwd; cat"), f"{USER}\n{HOME}\n")
    done = commands.run('echo "$A"; pwd >&2', envs={"A": 'a "b"\r\n'}, cwd="/tmp")
    same((done.stdout, done.stderr), ('a "b"\r\n\n', "/tmp\n"))
    with raises(CommandExitException, "code 3"):
        sh("exit 3")
    with raises(InvalidArgumentException, "/nowhere"):
        commands.run("true", cwd="/nowhere")
    with raises(AuthenticationException, "nobody-here"):
        commands.run("true", user="nobody-here")
    with raises(TimeoutException):
        commands.run("sleep 600", timeout=0.3)

    reader = commands.run("read a; echo $$ $a", background=True, stdin=True, envs={"B": "1"}, timeout=0)
    reader.disconnect()
    [listed] = [p for p in commands.list() if p.pid == reader.pid]
    same(
        (listed.cmd, list(listed.args), dict(listed.envs)),
        ("/bin/bash", ["-l", "-c", "read a; echo $$ $a"], {"B": "1"}),
    )
    again = commands.connect(reader.pid)
    commands.send_stdin(reader.pid, "typed\n")
    same(again.wait().stdout, f"{reader.pid} typed\n")

    if hasattr(commands, "stream_input"):
        counter = commands.run("wc -c", background=True, stdin=True)
        commands.stream_input(counter.pid, [b"x" * 300_000, "yz"])
        counter.close_stdin()
        same(counter.wait().stdout, "300002\n")

    sleeper = commands.run("sleep 600", background=True)
    same([sleeper.kill(), commands.kill(sleeper.pid)], [True, False])
    with raises(CommandExitException, "code -1"):
        sleeper.wait()


def check_terminal():
    terminal, shown = box.pty.create(PtySize(rows=24, cols=80), user=USER), bytearray()
    box.pty.resize(terminal.pid, PtySize(rows=30, cols=100))
    box.pty.send_stdin(terminal.pid, b"stty size; exit\n")
    terminal.wait(on_pty=shown.extend)
    assert b"30 100" in shown, shown


def check_files():
    same(files.write("a/b/one", "1", user=USER).path, f"{HOME}/a/b/one")
    odd = 'a/"é" 100%.txt'
    files.write_files([{"path": odd, "data": ""}, {"path": "~/a/two", "data": b"\0\xff"}], user=USER)
    same([files.read(odd, user=USER), files.read(f"{HOME}/a/two", format="bytes")], ["", b"\0\xff"])
    large = os.urandom(600_000)
    files.write("large", io.BytesIO(large), user=USER, gzip=True)
    assert b"".join(files.read("large", format="stream", user=USER)) == large
    same(sh("ln large hard; ln -s a/b link; stat -c %U:%a a/b a/b/one"), f"{USER}:755\n{USER}:644\n")
    files.write("large", large[::-1], user=USER)
    cut_off_upload(box.upload_url("large", USER), large)
    assert files.read("hard", format="bytes", user=USER) == large[::-1]
    files.write("large", "short", user=USER)
    same(sh("cat hard"), "short")

    same(
        [e.path for e in files.list("a", depth=2, user=USER)], [f"{HOME}/{p}" for p in (odd, "a/b", "a/b/one", "a/two")]
    )
    info = files.get_info("link/one", user=USER)
    same((info.type, info.size, info.permissions, info.owner, info.group), (FileType.FILE, 1, "-rw-r--r--", USER, USER))
    same(files.get_info("link", user=USER).symlink_target, f"{HOME}/a/b")
    assert {"/proc", "/etc"} <= {e.path for e in files.list("/")}
    if hasattr(info, "metadata"):  # in memory, as Debian 13's runsc keeps no extended attributes on the disk
        files.write(f"/dev/shm/{USER}", "", metadata={"by": "me"})
        same(files.get_info(f"/dev/shm/{USER}").metadata, {"by": "me"})

    same([files.make_dir("c/d", user=USER), files.make_dir("c/d", user=USER)], [True, False])
    same(files.rename("link", "c/e/link", user=USER).path, f"{HOME}/c/e/link")
    sh("ln -s ~/a c/kept")
    files.remove("c", user=USER)
    same([files.exists(f"{HOME}/{p}") for p in ("c", "a/two", "a/two/below")], [False, True, False])
    with raises(NotFoundException, f"{HOME}/c"):
        files.read("c", user=USER)
    with raises(InvalidArgumentException, "directory"):
        files.write("a", "", user=USER)

    form = b'--x\r\nContent-Disposition: form-data; name="file"; filename="other"\r\n\r\nsent\r\n--x--\r\n'
    upload = urllib.request.Request(
        local(box.upload_url("signed", USER)), form, {"Content-Type": "multipart/form-data; boundary=x"}
    )
    same(json.load(urllib.request.urlopen(upload))[0]["path"], f"{HOME}/signed")
    same(urllib.request.urlopen(local(box.download_url("signed", USER, 60))).read(), b"sent")


def cut_off_upload(url, content):
    """Sends half of what it announces, and waits for the refusal."""
    parts = urllib.parse.urlsplit(local(url))
    connection = http.client.HTTPConnection(parts.netloc)
    connection.request("POST", f"{parts.path}?{parts.query}", content, {"Content-Length": str(2 * len(content))})
    connection.sock.shutdown(socket.SHUT_WR)
    assert connection.getresponse().status >= 400
    connection.close()


def local(url):
    return os.environ["E2B_SANDBOX_URL"] + url[url.index("/files?") :]


def check_polled_watch():
    sh("mkdir -p w/old")
    watch = files.watch_dir("w", user=USER, recursive=True)
    sh("echo 1 >w/old/a; mv w/old/a w/b; rm w/b")
    heard = [f"{e.type.value} {e.name}" for e in watch.get_new_events()]
    same(heard, ["create old/a", "write old/a", "rename old/a", "create b", "remove b"])
    same(watch.get_new_events(), [])
    watch.stop()
    with raises(SandboxException, "not a directory"):
        files.watch_dir("/etc/passwd")
    os.mkdir(USER)
    subprocess.run(["harness", "share", "-s", sys.argv[1], os.path.abspath(USER), f"/mnt/{USER}"], check=True)
    with raises(SandboxException, "share"):
        files.watch_dir(f"/mnt/{USER}")
    subprocess.run(["harness", "share", "-d", "-s", sys.argv[1], f"/mnt/{USER}"], check=True)


async def check_streamed_watch():
    other, heard = await AsyncSandbox.connect(sys.argv[1]), asyncio.Queue()
    watch = await other.files.watch_dir("w", heard.put_nowait, user=USER)
    await other.commands.run("mkdir w/new", user=USER)
    same((await asyncio.wait_for(heard.get(), 60)).name, "new")
    await watch.stop()


commands.run(f"useradd --create-home --shell /bin/bash {USER}", user="root")
check_commands()
check_terminal()
check_files()
check_polled_watch()
asyncio.run(check_streamed_watch())
