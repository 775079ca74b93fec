"""usage: model.py PORTFILE [CERT KEY TOKEN]

A scripted model on a free port of loopback. It speaks the streaming forms of
Anthropic's messages, OpenAI's responses and chat completions, and Gemini's
generateContent. With a certificate it is HTTPS, and wants the token as the key.

The newest prompt is the script. Each [[shell COMMAND]], [[read PATH]] and
[[write PATH TEXT]] in it is one tool call, and [[refuse]] is an HTTP 400. The reply
then lists every [[note WORD]] in the request, which shows what the agent remembered.
"""
import http.server
import json
import os
import re
import ssl
import sys
import uuid

STEP = re.compile(r"\[\[(shell|read|write|refuse) ?(.*?)\]\]")
NOTE = re.compile(r"\[\[note (\w+)\]\]")

# For each kind of step, the tools that can do it: their names, and those of their arguments.
TOOLS = {
    "shell": ("Bash bash exec_command run_shell_command", ["command cmd"]),
    "read": ("Read read read_file", ["file_path filePath path"]),
    "write": ("Write write write_file", ["file_path filePath path", "content"]),
}


def walk(value):
    yield value
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from walk(child)


def is_result(value):
    return isinstance(value, dict) and (
        value.get("type") in ("tool_result", "function_call_output", "custom_tool_call_output")
        or value.get("role") == "tool" or "functionResponse" in value)


def next_step(history):
    steps = []
    for value in walk(history):
        if isinstance(value, str) and (STEP.search(value) or NOTE.search(value)):
            steps = STEP.findall(value)
        elif is_result(value):
            steps = steps[1:]
    return steps[0] if steps else None


def offered_tools(request):
    for value in walk([request.get("tools"), request.get("input")]):
        if isinstance(value, dict) and isinstance(value.get("name"), str):
            schema = value.get("input_schema") or value.get("parameters") or value.get("parametersJsonSchema")
            if schema or value.get("type") == "custom":
                yield value["name"], (schema or {}).get("properties", {})


def tool_call(kind, text, offered):
    names, arguments = TOOLS[kind]
    for name in names.split():
        if name in offered:
            keys = [next(key for key in choices.split() if key in offered[name]) for choices in arguments]
            call = dict(zip(keys, text.split(" ", len(keys) - 1)))
            if "description" in offered[name]:
                call["description"] = "A scripted step"
            return name, call
    if "exec" not in offered:
        return None
    # Codex's newer models call its tools from JavaScript.
    if kind == "write":
        path, _, content = text.partition(" ")
        call = "apply_patch(%s)" % json.dumps(f"*** Begin Patch\n*** Add File: {path}\n+{content}\n*** End Patch")
    else:
        call = "exec_command(%s)" % json.dumps({"cmd": text if kind == "shell" else "cat " + text, "yield_time_ms": 30000})
    return "exec", '// @exec: {"yield_time_ms": 600000}\ntext(await tools.%s)' % call


def anthropic(request, call, text):
    usage = {"input_tokens": 100, "output_tokens": 10}
    yield {"type": "message_start", "message": {"id": "msg_" + uuid.uuid4().hex, "type": "message", "role": "assistant",
                                                "model": request["model"], "content": [], "stop_reason": None, "usage": usage}}
    if call:
        blocks = [({"type": "thinking", "thinking": "", "signature": ""},
                   [{"type": "thinking_delta", "thinking": "One step."}, {"type": "signature_delta", "signature": "c2ln"}]),
                  ({"type": "tool_use", "id": "toolu_" + uuid.uuid4().hex, "name": call[0], "input": {}},
                   [{"type": "input_json_delta", "partial_json": json.dumps(call[1])}])]
    else:
        blocks = [({"type": "text", "text": ""}, [{"type": "text_delta", "text": part} for part in text])]
    for index, (block, deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage}
    yield {"type": "message_stop"}


def responses(_, call, text):
    name = uuid.uuid4().hex
    yield {"type": "response.created", "response": {"id": "resp_" + name}}
    if call and isinstance(call[1], str):
        item = {"type": "custom_tool_call", "id": "ctc_" + name, "call_id": "call_" + name, "name": call[0], "input": call[1]}
    elif call:
        item = {"type": "function_call", "id": "fc_" + name, "call_id": "call_" + name, "name": call[0], "arguments": json.dumps(call[1])}
    else:
        item = {"type": "message", "id": "msg_" + name, "role": "assistant", "content": [{"type": "output_text", "text": "".join(text)}]}
    yield {"type": "response.output_item.done", "output_index": 0, "item": item}
    yield {"type": "response.completed",
           "response": {"id": "resp_" + name, "usage": {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}}}


def chat(request, call, text):
    name = uuid.uuid4().hex
    deltas = [{"role": "assistant", "content": part} for part in text]
    if call:
        function = {"name": call[0], "arguments": json.dumps(call[1])}
        deltas = [{"role": "assistant", "tool_calls": [{"index": 0, "id": "call_" + name, "type": "function", "function": function}]}]
    chunk = {"id": name, "object": "chat.completion.chunk", "created": 1, "model": request["model"]}
    for delta in deltas:
        yield dict(chunk, choices=[{"index": 0, "delta": delta}])
    yield dict(chunk, choices=[{"index": 0, "delta": {}, "finish_reason": "tool_calls" if call else "stop"}],
               usage={"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110})
    yield "[DONE]"


def gemini(_, call, text):
    parts = [{"functionCall": {"name": call[0], "args": call[1]}}] if call else [{"text": part} for part in text]
    for part in parts:
        candidate = {"index": 0, "content": {"role": "model", "parts": [part]}}
        if part is parts[-1]:
            candidate["finishReason"] = "STOP"
        yield {"candidates": [candidate], "usageMetadata": {"promptTokenCount": 100, "candidatesTokenCount": 10, "totalTokenCount": 110}}


FORMATS = {"/messages": anthropic, "/responses": responses, "/chat/completions": chat, ":streamGenerateContent": gemini}


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def answer(self, status, media_type, text):
        self.send_response(status)
        self.send_header("Content-Type", media_type)
        self.send_header("Content-Length", len(text.encode()))
        self.end_headers()
        self.wfile.write(text.encode())

    def refuse(self, status, why):
        error = {"type": "invalid_request_error", "code": status, "message": why}
        self.answer(status, "application/json", json.dumps({"type": "error", "error": error}))

    def do_GET(self):
        self.refuse(404, "no such route")

    def read_body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def do_POST(self):
        body, path = self.read_body(), self.path.partition("?")[0]
        with open(sys.argv[1] + ".requests", "ab") as log:
            log.write(path.encode() + b" " + body.replace(b"\n", b" ") + b"\n")
        keys = [self.headers.get(name, "").removeprefix("Bearer ") for name in ("X-Api-Key", "X-Goog-Api-Key", "Authorization")]
        if len(sys.argv) > 2 and sys.argv[4] not in keys:
            return self.refuse(401, "the key is wrong")
        wire = next((wire for end, wire in FORMATS.items() if path.endswith(end)), None)
        if not wire:
            return self.refuse(404, "no such route")
        request = json.loads(body)
        offered = dict(offered_tools(request))
        step = next_step(request.get("messages") or request.get("input") or request.get("contents"))
        if step and step[0] == "refuse":
            return self.refuse(400, "the script says no")
        notes = sorted(set(NOTE.findall(body.decode())))
        frames = ""
        for event in wire(request, step and tool_call(*step, offered), ["Notes:"] + [" " + note for note in notes]):
            if isinstance(event, dict) and "type" in event:
                frames += f"event: {event['type']}\n"
            frames += f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n"
        self.answer(200, "text/event-stream", frames)


server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
if len(sys.argv) > 2:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(sys.argv[2], sys.argv[3])
    server.socket = tls.wrap_socket(server.socket, server_side=True)
with open(sys.argv[1] + ".new", "w") as file:
    print(server.server_port, file=file)
os.rename(sys.argv[1] + ".new", sys.argv[1])
server.serve_forever()
