"""localhost:8080, where local mode publishes a model's container, for curl and the like."""

import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, HTTPServer
from socketserver import ThreadingMixIn
from typing import Any

from botocore.exceptions import ClientError

_HEADERS = {
    "ContentType": "Content-Type",
    "Accept": "Accept",
    "CustomAttributes": "X-Amzn-SageMaker-Custom-Attributes",
}


class Port(ThreadingMixIn, HTTPServer):
    """Listens on a loopback port, and forwards each invocation to the endpoint."""

    daemon_threads = True

    def __init__(self, number: int, invoke: "Callable[[dict[str, Any]], Any]") -> None:
        super().__init__(("127.0.0.1", number), _Handler)
        self.invoke = invoke
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    """Answers the requests that the SDK sends to a local endpoint's port."""

    server: Port

    def do_GET(self) -> None:
        self._reply(200 if self.path == "/ping" else 404)

    def do_POST(self) -> None:
        if "Content-Length" not in self.headers:
            return self._reply(411)
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path != "/invocations":
            return self._reply(404)
        request = {member: self.headers.get(name) for member, name in _HEADERS.items()}
        try:
            answer = self.server.invoke({**request, "Body": body})
        except ClientError as error:
            details: Any = error.response
            status = details.get("OriginalStatusCode") or 502
            return self._reply(status, details.get("OriginalMessage", str(error)).encode())
        return self._reply(200, answer["Body"].read(), answer)

    def _reply(self, status: int, body: bytes = b"", answer: Any = ()) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        for member, name in _HEADERS.items():
            if member in answer:
                self.send_header(name, answer[member])
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments: Any) -> None:
        """Logs nothing, because the model's own log is printed already."""
