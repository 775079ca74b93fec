"""usage: outside-proxy.py PORTFILE USER:PASSWORD FROM=TO…

An HTTP proxy on a free port of loopback. Whichever host is asked for, port FROM
leads to port TO of loopback. It prints each request's method and target.
"""
import base64
import http.server
import shutil
import socket
import sys
import threading
import urllib.parse

PASS = "Basic " + base64.b64encode(sys.argv[2].encode()).decode()
PORTS = dict(map(int, pair.split("=")) for pair in sys.argv[3:])


def pour(read, to):
    try:
        while data := read(65536):
            to.sendall(data)
        to.shutdown(socket.SHUT_WR)
    except OSError:
        pass


class Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def connect(self, port):
        if self.headers["Proxy-Authorization"] != PASS:
            return self.send_error(407)
        del self.headers["Proxy-Authorization"]
        print(self.command, self.path, flush=True)
        return socket.create_connection(("127.0.0.1", PORTS[port]))

    def do_CONNECT(self):
        if server := self.connect(int(self.path.rpartition(":")[2])):
            self.send_response(200)
            self.end_headers()
            threading.Thread(target=pour, args=(self.rfile.read1, server), daemon=True).start()
            pour(server.recv, self.connection)

    def do_GET(self):
        url = urllib.parse.urlsplit(self.path)
        if server := self.connect(url.port or 80):
            head = [f"{self.command} {url._replace(scheme='', netloc='').geturl()} HTTP/1.0"]
            head += [f"{name}: {value}" for name, value in self.headers.items()]
            server.sendall("\r\n".join([*head, "", ""]).encode() + self.rfile.read(int(self.headers.get("Content-Length", 0))))
            shutil.copyfileobj(server.makefile("rb"), self.wfile)

    do_POST = do_GET


proxy = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
with open(sys.argv[1], "w") as file:
    print(proxy.server_port, file=file)
proxy.serve_forever()
