import asyncio
import inspect
import os
import socket
import subprocess

import harness
import pytest

URL = os.environ.get("HARNESS_TEST_URL")


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A home that no daemon serves, whose socket's path is too long for an address."""
    path = tmp_path / ("long " * 30)
    path.mkdir()
    monkeypatch.setenv("HARNESS_HOME", str(path))
    return path


@pytest.fixture(scope="module")
def token(client, box):
    return client.request("POST", "/tokens", {"sandboxes": [box.name]})["token"]


@pytest.mark.parametrize("name", ["Client", "Sandbox", "Job"])
def test_the_blocking_classes_have_every_method(name):
    def methods(kind):
        return {name: inspect.signature(method) for name, method in vars(kind).items() if name[0] != "_"}

    blocking, other = methods(getattr(harness, name)), methods(getattr(harness, "Async" + name))
    assert {name: it.parameters for name, it in blocking.items()} == {name: it.parameters for name, it in other.items()}


def test_it_starts_the_daemon(home):
    try:
        assert harness.Client().sandboxes() == []
    finally:
        subprocess.run(["harness", "shutdown"], check=True)
    assert (home / "daemon.log").exists()


def test_it_says_why_no_daemon_starts(home, monkeypatch):
    (home / "config.toml").write_text("lisen = 1")
    with pytest.raises(ConnectionRefusedError, match="lisen"):
        asyncio.run(harness.AsyncClient().sandboxes())
    monkeypatch.setenv("PATH", "")
    with pytest.raises(harness.Error, match="not on PATH"):
        harness.create()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_argument_overrides_a_variable_which_overrides_the_file(box, token, home, monkeypatch, encoding):
    (home / "config.toml").write_text(f'url = "{URL}/"\r\ntoken = "{token}"\r\n', encoding)
    assert harness.Client().get(box.name).run("echo remote").stdout == "remote\n"
    monkeypatch.setenv("HARNESS_TOKEN", "wrong")
    with pytest.raises(PermissionError, match="HARNESS_TOKEN"):
        harness.Client().sandboxes()
    assert [found.id for found in harness.Client(token=token + "\n").sandboxes()] == [box.id]


def test_it_waits_out_the_rate_limit(box, token):
    async def burst():
        remote = await harness.AsyncClient(URL, token).get(box.name)
        return await asyncio.gather(*(remote.info() for _ in range(25)), remote.run("cat", stdin="x" * 1_000_000))

    *infos, ran = asyncio.run(burst())
    assert {info.id for info in infos} == {box.id} and len(ran.stdout) == 1_000_000


def test_bad_addresses(token, monkeypatch):
    monkeypatch.delenv("HARNESS_CA_FILE")
    with pytest.raises(harness.Error, match="certificate"):
        harness.Client(URL, token).sandboxes()
    with pytest.raises(harness.Error, match="needs https"):
        harness.Client(URL.replace("https:", "http:"), token).sandboxes()
    with pytest.raises(harness.Error, match="must look like"):
        harness.Client(URL.removeprefix("https://"))
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(ConnectionRefusedError, match="could not be reached"):
            harness.Client(f"http://127.0.0.1:{unheard.getsockname()[1]}").sandboxes()


def test_names_stay_text(client, box):
    for name in ["..", f"{box.name}/jobs", f"{box.name}?a", f"{box.name}#"]:
        with pytest.raises(FileNotFoundError, match="sandbox"):
            client.get(name)
    with pytest.raises(harness.Error, match="empty"):
        client.get("")
    with pytest.raises(FileExistsError):
        client.create(box.name)
    with pytest.raises(harness.Error, match="colour"):
        client.create(colour="red")


def test_keys(client, box):
    box.set(idle=600, autocommit=False)
    box.set_env({"A": "b,c", "B": "gone"})
    box.set_env({"B": None})
    keys = client.request("GET", f"/sandboxes/{box.id}/settings")["keys"]
    assert (keys["idle"], keys["env"]) == (["10m"], ["A=b,c"])
    box.set(timeout=0)  # no limit
    assert box.run("sleep 0.1").ok
