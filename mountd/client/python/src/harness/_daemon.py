"""Finds the daemon as the harness command does, and has that command start it."""

import codecs
import ipaddress
import os
import ssl
import subprocess
import tomllib
import weakref
from pathlib import Path
from typing import Any

import httpx

from ._errors import error

_LONGEST_SOCKET_PATH = 107


class Daemon:
    """Where a daemon is. An argument overrides a variable, which overrides config.toml."""

    def __init__(self, url: str | None, token: str | None, ca_file: str | os.PathLike[str] | None) -> None:
        self.home = Path(os.environ.get("HARNESS_HOME") or Path.home() / ".harness").absolute()
        config = _read_config(self.home / "config.toml")
        self.url: str = (url or os.environ.get("HARNESS_URL") or config.get("url", "")).rstrip("/")
        self._token: str = (token or os.environ.get("HARNESS_TOKEN") or config.get("token", "")).strip()
        self._ca_file = ca_file or os.environ.get("HARNESS_CA_FILE") or None

    def __str__(self) -> str:
        return f"the daemon at {self.url}" if self.url else f"the daemon of {self.home}"

    def connect(self, blocking: bool) -> httpx.Client | httpx.AsyncClient:
        client = httpx.Client if blocking else httpx.AsyncClient
        # With no connection kept, a client needs no closing, and belongs to no event loop or process.
        options: dict[str, Any] = {"limits": httpx.Limits(max_connections=None, max_keepalive_connections=0)}
        if not self.url:
            transport = httpx.HTTPTransport if blocking else httpx.AsyncHTTPTransport
            # The socket has no TLS, so no time is spent on loading certificates.
            options = {
                "transport": transport(uds=self._socket(), verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), **options)
            }
            return client(base_url="http://harness", timeout=None, **options)
        if not (self._token.isascii() and self._token.isprintable()):
            raise error("EINVAL", "the token has a character that no token has; copy it again")
        return client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {self._token}"} if self._token else {},
            timeout=httpx.Timeout(None, connect=30),
            trust_env=not _is_loopback(self._host()),  # a proxy's loopback is not ours
            verify=self._certificates(),
            **options,
        )

    def _host(self) -> str:
        try:
            url = httpx.URL(self.url)
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query:
            raise error("EINVAL", "the daemon's URL must look like https://HOST:PORT or http://HOST:PORT")
        return url.host

    def _certificates(self) -> ssl.SSLContext:
        try:
            return ssl.create_default_context(cafile=self._ca_file)
        except OSError as cause:
            raise error("EINVAL", f"no PEM certificate could be read from {self._ca_file}: {cause}") from None

    def _socket(self) -> str:
        path = self.home / "daemon.sock"
        if len(bytes(path)) <= _LONGEST_SOCKET_PATH:
            return str(path)
        self.home.mkdir(0o700, parents=True, exist_ok=True)
        folder = os.open(self.home, os.O_RDONLY)
        weakref.finalize(self, os.close, folder)
        return f"/proc/self/fd/{folder}/{path.name}"

    def start(self) -> None:
        """Returns when the local daemon is ready."""
        env = {**os.environ, "HARNESS_HOME": str(self.home), "HARNESS_URL": ""}
        try:
            ran = subprocess.run(["harness", "ls", "-q"], env=env, stdin=subprocess.DEVNULL, capture_output=True)
        except FileNotFoundError:
            raise error(
                "ECONNREFUSED",
                f"no daemon serves {self.home}, and harness is not on PATH to start one; add it, or set HARNESS_URL",
            ) from None
        if ran.returncode != 0:
            raise error("ECONNREFUSED", ran.stderr.decode(errors="replace").strip() or f"{self} did not start")


def _read_config(path: Path) -> dict[str, Any]:
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return {}
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        config = tomllib.loads(content.decode("utf-16" if is_utf16 else "utf-8-sig"))
    except ValueError as cause:
        raise error("EINVAL", f"{path}: {cause}") from None
    for key in ("url", "token"):
        if not isinstance(config.get(key, ""), str):
            raise error("EINVAL", f"{path}: {key} takes a text in quotes")
    return config


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
