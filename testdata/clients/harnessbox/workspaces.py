"""usage: workspaces.py URL TOKEN

HarnessBox's package has a server and no HTTP client. So the server's own models
write these requests and check the answers, and its event class reads the streams.
"""

import dataclasses
import json
import os
import sys

import httpx
from harnessbox import server, streaming

api = httpx.Client(base_url=sys.argv[1], headers={"Authorization": f"Bearer {sys.argv[2]}"}, timeout=600)


def post(path, body=None):
    return api.post(path, json=body).raise_for_status()


def status_in(answer):
    return server.SessionResponse.model_validate(answer.json()).status


def events_in(answer):
    names = {field.name for field in dataclasses.fields(streaming.UniversalEvent)}
    for line in answer.iter_lines():
        if line.startswith("data: {"):
            fields = {name: value for name, value in json.loads(line[6:]).items() if name in names}
            fields["event_type"] = streaming.EventType(fields["event_type"])
            fields["content"] = [streaming.ContentPart(**part) for part in fields.get("content", [])]
            yield streaming.UniversalEvent(**fields)


request = server.CreateSessionRequest(
    harness="scripted",
    template="base",
    env_vars={"SCRIPTED_KEY": "sk-scripted"},
    security_policy=server.SecurityPolicyRequest(denied_bash_patterns=["touch banned"]),
    workspace=server.WorkspaceRequest(remote=os.environ["REMOTE"], clone_dir_name="oslo", commit_on_exit=True),
)
made = server.SessionResponse.model_validate(post("/v1/workspaces", request.model_dump()).json())
assert (made.status, made.harness, made.branch) == ("active", "scripted", "oslo"), made
workspace = f"/v1/workspaces/{made.session_id}"
assert [server.SessionResponse.model_validate(one) for one in api.get("/v1/workspaces").json()] == [made]

post(f"{workspace}/files", {"path": "/tmp/a", "content": "text "})
post(f"{workspace}/files", {"path": "/tmp/b", "content_b64": "Ynl0ZXM="})

# The request did not skip permissions, so each call that the policy allows is asked about.
prompt = server.PromptRequest(prompt="touch banned\ncat /tmp/a /tmp/b; echo fixed >file")
events = []
with api.stream("POST", f"{workspace}/prompt", json=prompt.model_dump()) as answer:
    for event in events_in(answer.raise_for_status()):
        events.append(event)
        if event.event_type == streaming.EventType.PERMISSION_REQUESTED:
            allow = server.PermissionRequest(request_id=event.metadata["request_id"])
            post(f"{workspace}/permission", allow.model_dump())
kinds = [event.event_type for event in events]
assert kinds.count(streaming.EventType.PERMISSION_REQUESTED) == 1 and kinds[-1] == streaming.EventType.TURN_ENDED, kinds
assert "".join(event.delta or "" for event in events) == "refused text bytes", events
assert list(events_in(api.get(f"{workspace}/history"))) == events

assert status_in(post(f"{workspace}/pause")) == "paused"
assert status_in(post(f"{workspace}/resume")) == "active"
api.delete(workspace).raise_for_status()
assert api.get(workspace).status_code == 404
