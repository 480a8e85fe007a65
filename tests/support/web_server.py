"""A web server on loopback that serves ranges of a folder's files, and misbehaves on request."""

import hashlib
import re
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Handler(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        server = self.server
        server.requests.append((self.path, dict(self.headers)))
        self.trouble = trouble = server.trouble(self.path)
        if trouble == "hang":
            server.is_holding.set()
            server.released.wait()
        if isinstance(trouble, int):
            return self.send_error(trouble)
        if isinstance(trouble, tuple):
            return self.reply(trouble[0], headers=trouble[1])
        return self.answer()

    def answer(self):
        path = Path(self.translate_path(self.path))
        if self.trouble == "no ranges" or not path.is_file():
            return super().do_GET()
        return self.send_range(path.read_bytes())

    def send_range(self, data, kind="application/octet-stream"):
        headers = {"ETag": f'"{hashlib.sha1(data).hexdigest()}"', "Content-Type": kind}
        if "Range" not in self.headers:
            return self.reply(200, data, headers)
        first, last = map(int, re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"]).groups())
        part = data[first : last + 1]
        span = f"{first}-{first + len(part) - 1}" if part else "*"
        headers["Content-Range"] = f"bytes {span}/{len(data)}"
        return self.reply(206 if part else 416, part, headers)

    def reply(self, status, body=b"", headers=()):
        self.send_response(status)
        for name, value in dict(headers, **{"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.close_connection = self.trouble == "cut"
        if self.command == "GET":
            self.server.sent.append(len(body))
            self.wfile.write(body[: len(body) // 2] if self.trouble == "cut" else body)

    def log_message(self, *arguments):
        pass


class WebServer(ThreadingHTTPServer):
    """`trouble` gives, for a request's path, None, a status, one with headers, or a word above."""

    request_queue_size = 256

    def __init__(self, folder, handler=Handler):
        super().__init__(("127.0.0.1", 0), lambda *given: handler(*given, directory=folder))
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.folder, self.requests, self.sent = folder, [], []
        self.trouble = lambda path: None
        self.is_holding, self.released = threading.Event(), threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, address):
        pass  # a client that has given up

    def __exit__(self, *exception):
        self.released.set()
        self.shutdown()
        self.server_close()
