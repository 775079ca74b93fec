"""The agent is testdata/e2e/scripted-agent.toml: it runs its prompt's lines, and replies with all output so far."""

import signal

import harness
import pytest


@pytest.fixture(scope="module", autouse=True)
def scripted(box):
    box.set(harness="scripted", deny_command=["touch banned"])
    box.set_secret("SCRIPTED_KEY", "sk-real")


def test_turns_are_commits(box):
    events = []
    first = box.prompt("echo one", on_event=events.append)
    assert (first.text, first.commit) == ("one", box.log()[0].id)
    assert any(part.tool_name == "Bash" for event in events for part in event.content)
    assert box.prompt("touch banned", session=first.session).text == "one refused"
    with pytest.raises(harness.TurnError) as raised:
        box.prompt("exit 3\nsleep 600", timeout=0.3)
    assert raised.value.turn.error


def test_ctrl_c_cancels_the_turn(box):
    def interrupt(event):
        if event.item_kind == "tool_call":
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        box.prompt("sleep 600", session="a", on_event=interrupt)
    assert box.prompt("echo next", session="a").text.endswith("next")


@pytest.mark.anyio
async def test_approval(async_box):
    async def approve(event):
        return "yes" in event.content[0].tool_input

    await async_box.set(approval="ask")
    assert (await async_box.prompt("echo yes\necho no", approve=approve)).text == "yes refused"
