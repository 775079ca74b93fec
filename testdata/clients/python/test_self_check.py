"""Inspect's own checks of a sandbox, from its package."""

import pytest
from harness.inspect import Config, HarnessSandbox
from inspect_ai.util._sandbox.self_check import *  # noqa: F403

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
async def sandbox_env():
    # The checks need adduser, and expect a file's mode to keep the default user out, which it would not do for root.
    config = Config(image="dev", backend="container", user="user")
    made = await HarnessSandbox.sample_init("self_check", config, {})
    yield made["default"]
    await HarnessSandbox.sample_cleanup("self_check", config, made, False)
