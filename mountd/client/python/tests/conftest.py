"""The tests use the daemon of HARNESS_HOME, which testdata/e2e/daemon-python.sh starts."""

import os
import time

import harness
import pytest

# Containers are the cheapest, and need root.
SMALL = {"image": "busybox", "memory": "256M", "disk": "1G", "backend": "container" if os.getuid() == 0 else None}


def pytest_configure():
    if "HARNESS_TEST_URL" not in os.environ:
        pytest.exit("run these with: go test ./cmd/harness -run TestScripts/daemon-python")


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def client():
    return harness.Client()


@pytest.fixture(scope="module")
def box(client):
    with client.create(**SMALL) as made:
        yield made


@pytest.fixture
async def async_box(box):
    return await harness.AsyncClient().get(box.name)


def names(client):
    return {sandbox.name for sandbox in client.sandboxes()}


def eventually(holds):
    deadline = time.monotonic() + 90 * int(os.environ["SLOW"])
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)
