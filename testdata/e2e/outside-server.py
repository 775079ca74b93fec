"""usage: outside-server.py PORTFILE [CERT KEY TOKEN]

Serves the current folder on a free port of loopback, and /git/ by git's own
server. With a certificate it is HTTPS and wants the token, which /echo repeats.
"""
import base64
import http.server
import os
import ssl
import subprocess
import sys


class Handler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, body, headers=()):
        self.send_response(status)
        for header in headers:
            self.send_header(*header)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        scheme, _, given = self.headers.get("Authorization", "").partition(" ")
        if scheme == "Basic":
            given = base64.b64decode(given).decode().partition(":")[2]
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if len(sys.argv) > 2 and given != sys.argv[4]:
            return self.answer(401, b"stranger", [("WWW-Authenticate", 'Basic realm="test"')])
        if self.path == "/echo":
            return self.answer(200, f"welcome {given}\n".encode())
        if not self.path.startswith("/git/"):
            return super().do_GET()
        path, _, query = self.path.partition("?")
        env = dict(os.environ, GIT_PROJECT_ROOT=os.getcwd(), GIT_HTTP_EXPORT_ALL="1", REMOTE_USER="test", PATH_INFO=path,
                   QUERY_STRING=query, REQUEST_METHOD=self.command, CONTENT_TYPE=self.headers.get("Content-Type", ""))
        said = subprocess.run(["git", "http-backend"], input=body, env=env, stdout=subprocess.PIPE).stdout
        head, _, body = said.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        self.answer(int(headers.pop("Status", "200")[:3]), body, headers.items())

    do_POST = do_GET


server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
if len(sys.argv) > 2:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(sys.argv[2], sys.argv[3])
    server.socket = tls.wrap_socket(server.socket, server_side=True)
with open(sys.argv[1], "w") as file:
    print(server.server_port, file=file)
server.serve_forever()
