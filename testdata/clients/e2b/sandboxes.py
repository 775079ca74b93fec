"""A sandbox's life through E2B's Python SDK, and what harness shows of it."""

import json
import os
import subprocess
import time
import urllib.error
import urllib.request
from collections.abc import Callable

from e2b import AuthenticationException, NotFoundException, Sandbox, SandboxException, SandboxQuery, SandboxState

TEMPLATE = os.environ["TEMPLATE"]
PATIENCE = 60 * int(os.environ["SLOW"])
RUN = {"run": f"{os.getpid()} a&b=é"}

# It answers each request with the request's own head.
ECHO_SERVER = r"""
use IO::Socket::INET;
my $server = IO::Socket::INET->new(LocalPort => 8000, Listen => 5, ReuseAddr => 1) or die;
while (1) {
    my $client = $server->accept or $!{EINTR} ? next : die;  # Debian's gVisor interrupts it at a restore
    my $head = "";
    while (<$client>) { last if /^\r$/; $head .= $_ }
    print $client "HTTP/1.0 200 OK\r\n\r\n", ++$count, " $head";
    close $client;
}
"""


def refused(kind: type[Exception], words: str, call: Callable[[], object]) -> None:
    try:
        call()
    except kind as error:
        if words not in str(error):
            raise
    else:
        raise AssertionError(f"no {kind.__name__}: {words}")


def eventually(holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def harness(*args: str) -> str:
    return subprocess.run(["harness", *args], check=True, stdout=subprocess.PIPE, text=True).stdout


def get(sandbox: Sandbox, headers: dict[str, str] | None = None) -> tuple[int, str]:
    """Asks port 8000 by its host name, which Python itself would not resolve."""
    request = urllib.request.Request(
        os.environ["E2B_SANDBOX_URL"].rstrip("/") + "/a%2Fb?c=d",
        headers={"Host": sandbox.get_host(8000), **(headers or {})},
    )
    try:
        with urllib.request.urlopen(request) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, json.load(error)["message"]


def count(sandbox: Sandbox) -> int:
    """Returns how many requests the server has had, which only its memory knows."""
    status, text = get(sandbox, {"E2b-Traffic-Access-Token": sandbox.traffic_access_token})
    assert status == 200, text
    assert "GET /a%2Fb?c=d" in text, text
    assert sandbox.traffic_access_token not in text
    return int(text.split()[0])


def listed(state: SandboxState) -> list[str]:
    pages, ids = Sandbox.list(query=SandboxQuery(metadata=RUN, state=[state]), limit=1), []
    while pages.has_next:
        ids += [info.sandbox_id for info in pages.next_items()]
    return ids


refused(AuthenticationException, "token create", lambda: Sandbox.create(TEMPLATE, api_key="e2b_" + "0" * 40))
refused(SandboxException, "nothing-such", lambda: Sandbox.create("nothing-such"))
refused(SandboxException, "volumes", lambda: Sandbox.create(TEMPLATE, volume_mounts={"/data": "data"}))

first = Sandbox.create(TEMPLATE, timeout=600, metadata=RUN, envs={"GREETING": "hi"}, allow_internet_access=False)
info = first.get_info()
assert (info.metadata, info.state, info.allow_internet_access) == (RUN, SandboxState.RUNNING, False), info
assert json.loads(harness("-s", first.sandbox_id, "settings"))["net"] == "none"
assert first.get_host(8000) == f"8000-{first.sandbox_id}.localhost:7071"

first.files.write("/tmp/echo.pl", ECHO_SERVER)
first.commands.run("perl /tmp/echo.pl", background=True, timeout=0).disconnect()
eventually(lambda: get(first)[0] == 200)
assert count(first) == 2

assert first.files.read("/proc/uptime")[0].isdigit()
refused(NotFoundException, "/proc/nothing", lambda: first.files.read("/proc/nothing"))
first.pause()
assert not first.is_running()
assert listed(SandboxState.PAUSED) == [first.sandbox_id]
first = Sandbox.connect(first.sandbox_id)
assert count(first) == 3
(metrics,) = first.get_metrics()
assert 0 < metrics.mem_used <= metrics.mem_total, metrics

# A snapshot is a commit, and outlives its sandbox.
snapshot = first.create_snapshot()
assert snapshot.snapshot_id.removesuffix(":default") in harness("-s", first.sandbox_id, "log")
assert [s.snapshot_id for s in first.list_snapshots().next_items()] == [snapshot.snapshot_id]
assert first.kill()
assert not first.is_running()
refused(NotFoundException, "not found", first.get_info)

private = {"allow_public_traffic": False, "mask_request_host": "app.test:${PORT}"}
second = Sandbox.create(snapshot.snapshot_id, metadata=RUN, envs={"TO": "you"}, network=private)
assert get(second)[0] == 403
assert count(second) == 4
assert "Host: app.test:8000" in get(second, {"E2b-Traffic-Access-Token": second.traffic_access_token})[1]
assert second.commands.run("echo $GREETING $TO").stdout == "hi you\n"
assert Sandbox.delete_snapshot(snapshot.snapshot_id)
assert not Sandbox.delete_snapshot(snapshot.snapshot_id)

if hasattr(second, "fork"):  # 2.31 has none
    forks = second.fork(count=2)
    assert [(count(fork), get(fork)[0]) for fork in forks] == [(6, 403), (6, 403)]
    assert len(listed(SandboxState.RUNNING)) == 3
    assert all(fork.kill() for fork in forks)

second.update_network({"deny_out": ["0.0.0.0/0"], "allow_out": ["example.test"]})
assert json.loads(harness("-s", second.sandbox_id, "settings"))["net"] == "list,example.test"
second.set_timeout(1)
eventually(lambda: not listed(SandboxState.RUNNING))
assert not second.kill()
