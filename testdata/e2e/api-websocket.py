"""usage: api-websocket.py SOCKET SANDBOX

Drives the exec WebSocket with websocket-client, from what docs/api.md says.
"""
import json
import socket
import sys

import websocket

START, STDIN, STDIN_END, STDOUT, STDERR, RESIZE, SIGNAL, EXIT = range(8)


class Command:
    def __init__(self, **start):
        link = socket.socket(socket.AF_UNIX)
        link.connect(sys.argv[1])
        self.socket = websocket.create_connection(f"ws://harness/sandboxes/{sys.argv[2]}/exec/ws", socket=link)
        self.got = {STDOUT: b"", STDERR: b"", EXIT: b""}
        self.send(START, json.dumps(start).encode())

    def send(self, kind, payload=b""):
        self.socket.send_binary(bytes([kind]) + payload)

    def expect(self, kind, part):
        while part not in self.got[kind]:
            assert not self.got[EXIT], self.got
            message = self.socket.recv()
            self.got[message[0]] += message[1:]

    def wait(self):
        self.expect(EXIT, b"}")
        return json.loads(self.got[EXIT])


every_byte = bytes(range(256)) * 400
cat = Command(command="cat; echo $A >&2; exit 7", env={"A": "done"})
cat.send(STDIN, every_byte)
cat.send(STDIN_END)
assert cat.wait() == {"exit_code": 7}, cat.got[EXIT]
assert (cat.got[STDOUT], cat.got[STDERR]) == (every_byte, b"done\n")

terminal = Command(command=["sh", "-c", "while stty size; do read line; done"], pty={"cols": 80, "rows": 24})
terminal.expect(STDOUT, b"24 80")
terminal.send(RESIZE, b'{"cols": 100, "rows": 30}')
terminal.send(STDIN, b"\n")
terminal.expect(STDOUT, b"30 100")
terminal.send(SIGNAL, bytes([9]))
assert terminal.wait() == {"exit_code": 137}, terminal.got[EXIT]

whole = Command(command="pwd; echo $A", cwd="/etc", env={"A": "set"}, timeout_ms=600_000, pty={"cols": 80, "rows": 24})
assert (whole.wait(), whole.got[STDOUT]) == ({"exit_code": 0}, b"/etc\r\nset\r\n"), whole.got
assert Command(command="sleep 1000", timeout_ms=100).wait() == {"exit_code": 124, "timed_out": True}

for field, bad in {"command": 7, "cwd": [], "env": {"A=": ""}, "timeout_ms": -1, "pty": {"cols": 0, "rows": 24}, "tty": True}.items():
    refusal = Command(**{"command": "true", field: bad}).wait()
    assert refusal["exit_code"] == 125 and field in refusal["error"], refusal
