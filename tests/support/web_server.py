"""A web server on loopback that serves ranges of a folder's files, and misbehaves on request."""

import hashlib
import re
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class _Handler(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        server, path = self.server, Path(self.translate_path(self.path))
        server.requests.append((self.path, dict(self.headers)))
        trouble = server.trouble(self.path)
        if trouble == "hang":
            server.is_holding.set()
            server.released.wait()
        if isinstance(trouble, int):
            return self.send_error(trouble)
        if trouble == "no ranges" or not path.is_file() or "Range" not in self.headers:
            return super().do_GET()
        data = path.read_bytes()
        first, last = map(int, re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"]).groups())
        part = data[first : last + 1]
        self.send_response(206 if part else 416)
        span = f"{first}-{first + len(part) - 1}" if part else "*"
        self.send_header("Content-Range", f"bytes {span}/{len(data)}")
        self.send_header("Content-Length", str(len(part)))
        self.send_header("ETag", f'"{hashlib.sha1(data).hexdigest()}"')
        self.end_headers()
        self.close_connection = trouble == "cut"
        self.wfile.write(part[: len(part) // 2] if trouble == "cut" else part)

    def log_message(self, *arguments):
        pass


class WebServer(ThreadingHTTPServer):
    """`trouble` is given each request's path, and returns None, a status or a word from above."""

    request_queue_size = 256

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), lambda *given: _Handler(*given, directory=folder))
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.trouble = lambda path: None
        self.is_holding, self.released = threading.Event(), threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, address):
        pass  # a client that has given up

    def __exit__(self, *exception):
        self.released.set()
        self.shutdown()
        self.server_close()
