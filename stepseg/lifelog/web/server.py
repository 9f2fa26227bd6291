"""An HTTP server for one person's browser, on their own computer."""

import json
import re
import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from typing import Any

from stepseg.errors import InputError
from stepseg.lifelog.search import Lifelog
from stepseg.lifelog.web.api import ENDPOINTS

MAX_REQUEST_BYTES = 64_000_000  # Room for a photo to compare with.
_STATIC = {
    "/": ("index.html", "text/html"),
    "/style.css": ("style.css", "text/css"),
    **{
        f"/{name}.js": (f"{name}.js", "text/javascript")
        for name in ("app", "cards", "keys", "pins", "preview", "util")
    },
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # Private photos stay out of the browser's disk cache.
}


class LifelogServer(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, lifelog: Lifelog, port: int = 0) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except (OSError, OverflowError) as error:
            raise InputError(
                f"cannot listen on port {port} ({error}); give another --port"
            ) from error
        self.lifelog = lifelog
        self.url = f"http://127.0.0.1:{self.server_port}/"
        suffix = "" if self.server_port == 80 else f":{self.server_port}"
        self.hosts = {name + suffix for name in ("127.0.0.1", "localhost")}

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # Browsers drop what they scroll past.
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: LifelogServer
    timeout = 60
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if not self._is_own_page(is_link=path == "/"):
            return
        if path in _STATIC:
            name, kind = _STATIC[path]
            content = (files(__package__) / "static" / name).read_bytes()
            return self._send(HTTPStatus.OK, content, f"{kind}; charset=utf-8")
        wanted = re.fullmatch(r"/(thumbnail|photo)/([0-9a-f]{16})", path)
        if not wanted:
            return self._refuse(HTTPStatus.NOT_FOUND, "no such page")
        try:
            jpeg = self.server.lifelog.jpeg(wanted[2], small=wanted[1] == "thumbnail")
        except InputError:
            return self._refuse(HTTPStatus.NOT_FOUND, "no such picture, or its drive is away")
        self._send(HTTPStatus.OK, jpeg, "image/jpeg")

    def do_POST(self) -> None:
        if not self._is_own_page():
            return
        length = self.headers.get("Content-Length", "")
        if self.path not in ENDPOINTS:
            return self._refuse(HTTPStatus.NOT_FOUND, "no such page")
        if not re.fullmatch("[0-9]{1,12}", length) or int(length) > MAX_REQUEST_BYTES:
            return self._refuse(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "a request may have 64 MB")
        try:
            request = json.loads(self.rfile.read(int(length)))
        except (ValueError, RecursionError):
            request = None
        if not isinstance(request, dict):
            return self._refuse(HTTPStatus.BAD_REQUEST, "the request must be a JSON object")
        try:
            answer = ENDPOINTS[self.path](self.server.lifelog, request)
        except InputError as error:
            return self._refuse(HTTPStatus.BAD_REQUEST, str(error))
        self._send(HTTPStatus.OK, json.dumps(answer).encode())

    def _is_own_page(self, is_link: bool = False) -> bool:
        """Other sites can reach loopback through the browser, or by pointing a name at it."""
        host = self.headers.get("Host", "").lower()
        allowed = (
            host in self.server.hosts
            and self.headers.get("Origin", f"http://{host}") == f"http://{host}"
            and (is_link or self.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin"))
        )
        if not allowed:
            self._refuse(HTTPStatus.FORBIDDEN, f"open {self.server.url} itself")
        return allowed

    def _refuse(self, status: HTTPStatus, message: str) -> None:
        self._send(status, json.dumps({"error": message}).encode())

    def _send(self, status: HTTPStatus, content: bytes, kind: str = "application/json") -> None:
        self.send_response(status)
        for name, value in {
            **_HEADERS,
            "Content-Type": kind,
            "Content-Length": len(content),
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, format: str, *args: Any) -> None:
        """What someone looks at is not logged."""
