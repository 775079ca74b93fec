"""Runs an agent's turn."""

import contextlib
from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias

from ._arguments import segment
from ._errors import Error
from ._link import Link, read_as, settled
from ._records import AgentEvent, Turn

OnEvent: TypeAlias = Callable[[AgentEvent], object]
Approve: TypeAlias = Callable[[AgentEvent], bool | Awaitable[bool]]


async def run(
    link: Link, sandbox: str, body: dict[str, Any], on_event: OnEvent | None, approve: Approve | None
) -> Turn:
    """The turn is cancelled if this ends early."""
    session = None
    async with link.open("POST", f"/v1/workspaces/{sandbox}/prompt", json=body) as reply:
        try:
            while True:
                sent = await reply.next_object(b"data: ")
                event = read_as(AgentEvent, {**sent["message"], "type": sent["type"], "timestamp": sent["timestamp"]})
                session = (
                    None if event.type == "turn.ended" else f"/sandboxes/{sandbox}/agents/{segment(event.session)}"
                )
                if on_event:
                    await settled(on_event(event))
                if session is None:
                    return Turn(event.text, event.session, event.commit, event.cost_usd, event.error)
                if approve and event.type == "permission.requested":
                    behavior = "allow" if await settled(approve(event)) else "deny"
                    await link.call(
                        "POST", session + "/permission", {"request_id": event.request_id, "behavior": behavior}
                    )
        except BaseException:
            if session:
                with contextlib.suppress(Error):
                    await link.clean_up(_cancel(link, session))
            raise


async def _cancel(link: Link, session: str) -> None:
    """Waits for the turn to end, so that the session takes the next prompt."""
    described = await link.call("POST", session + "/cancel")
    while described["status"] in ("running", "waiting"):
        await link.sleep(0.05)
        described = await link.call("GET", session)
