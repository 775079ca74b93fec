"""The steps of HarnessBox's quick start, with the real Claude Code and the scripted model."""

import asyncio
import os

from harnessbox import GitWorkspace, HarnessBox


async def main():
    agent_env = {"ANTHROPIC_API_KEY": "sk-scripted", "ANTHROPIC_BASE_URL": os.environ["MODEL"]}
    box = HarnessBox(
        provider="e2b",
        harness="claude-code",
        secrets={"provider_api_key": os.environ["E2B_API_KEY"], "harness_secrets": agent_env},
        workspace=GitWorkspace(remote=os.environ["REMOTE"], branch="main", commit_on_exit=True),
    )
    assert await box.create()
    for prompt, reply in [
        ("[[note one]] [[shell echo mended >file]]", "Notes: one"),
        ("[[note two]]", "Notes: one two"),
    ]:
        events = [event async for event in box.send_message(prompt)]
        assert not any(event.error_message for event in events), events
        assert "".join(event.delta or "" for event in events).endswith(reply), events
    assert await box.read_file("/workspace/file") == "mended\n"
    await box.kill()


asyncio.run(main())
