"""A real S3 server on loopback: SeaweedFS, from the PATH or from RECFEED_WEED."""

import contextlib
import json
import os
import random
import shutil
import socket
import subprocess
import time
from pathlib import Path

KEY, SECRET = "dummy-key-id", "dummy-secret-4f1c9e"
# With these and the keys, no library looks for credentials or settings anywhere else.
ENVIRONMENT = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "NO_PROXY": "127.0.0.1",
    "no_proxy": "127.0.0.1",
}
_STARTING_S = 90
_PARTS = ("master", "volume", "filer", "s3")  # each has a port, and another for gRPC


def find_weed():
    return shutil.which(os.environ.get("RECFEED_WEED") or "weed")


def free_ports(count):
    """Below the range that the kernel hands out, so that none is taken while the server is down."""
    ports = []
    while len(ports) < count:
        port = random.SystemRandom().randrange(20000, 32000)
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            ports += [port] * (port not in ports)
    return ports


def options_for(port):
    return {"key": KEY, "secret": SECRET, "endpoint_url": f"http://127.0.0.1:{port}"}


class S3Server:
    """It has the bucket "data". The caller sets `ENVIRONMENT`."""

    def __init__(self, folder):
        self._folder = Path(folder)
        self._ports = free_ports(8)
        self._process = None
        self.port = self._ports[6]
        self.options = options_for(self.port)
        credentials = [{"accessKey": KEY, "secretKey": SECRET}]
        actions = ["Admin", "Read", "Write", "List"]
        identity = {"name": "tests", "credentials": credentials, "actions": actions}
        (self._folder / "s3.json").write_text(json.dumps({"identities": [identity]}))

    def __enter__(self):
        import s3fs

        self.fs = s3fs.S3FileSystem(**self.options, use_listings_cache=False)
        self.start()
        try:
            self._wait_until_it_stores()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *exception):
        self.kill()

    def start(self):
        names = [f"-{part}.port{kind}" for part in _PARTS for kind in ("", ".grpc")]
        command = [
            *(find_weed(), "-logtostderr", "server", "-dir=.", "-filer", "-s3"),
            *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1"),
            *(f"{name}={port}" for name, port in zip(names, self._ports, strict=True)),
            *("-master.telemetry=false", "-s3.port.iceberg=0", "-s3.config=s3.json"),
            *("-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock", "-master.peers=none"),
            *("-master.volumeSizeLimitMB=1024", "-volume.max=32", "-volume.minFreeSpace=0"),
        ]
        with open(self._folder / "weed.log", "ab") as log:
            self._process = subprocess.Popen(
                command, cwd=self._folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def kill(self):
        self._process.kill()
        self._process.wait()
        # It makes these whatever it is told.
        for part, port in zip(_PARTS, self._ports[1::2], strict=True):
            Path(f"/tmp/seaweedfs-{part}-grpc-{port}.sock").unlink(missing_ok=True)

    def upload(self, folder, name):
        """Returns the folder's URL."""
        files = [path for path in Path(folder).rglob("*") if path.is_file()]
        keys = [f"data/{name}/{path.relative_to(folder)}" for path in files]
        self.fs.put(list(map(str, files)), keys)
        return f"s3://data/{name}"

    def _wait_until_it_stores(self):
        deadline = time.monotonic() + _STARTING_S
        while self._process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                socket.create_connection(("127.0.0.1", self.port)).close()
                with contextlib.suppress(FileExistsError):
                    self.fs.mkdir("data")
                self.fs.pipe_file("data/ready", bytes(4096))
                return
            time.sleep(0.1)
        raise RuntimeError(
            f"weed did not start:\n{(self._folder / 'weed.log').read_text()[-3000:]}"
        )
