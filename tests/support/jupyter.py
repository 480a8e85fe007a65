"""A real Jupyter kernel, on loopback."""

import sys

import psutil
import pytest


class Kernel:
    def __init__(self, folder):
        jupyter_client = pytest.importorskip("jupyter_client", reason="needs jupyter_client")
        pytest.importorskip("ipykernel", reason="needs ipykernel")
        self.folder = folder
        self.manager = jupyter_client.KernelManager(ip="127.0.0.1")
        self.manager.kernel_spec.argv[0] = sys.executable
        self.manager.start_kernel(cwd=str(folder))
        self.process = psutil.Process(self.manager.provisioner.pid)
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(timeout=120)

    def start(self, cell, expression="None"):
        # With `stop_on_error`, the kernel would drop requests that come right after a failure.
        self.request = self.client.execute(
            cell, user_expressions={"value": expression}, stop_on_error=False
        )

    def reply(self):
        # A kernel that is slow to start answers several of the client's greetings.
        while True:
            message = self.client.get_shell_msg(timeout=120)
            if message["parent_header"]["msg_id"] == self.request:
                return message["content"]

    def run(self, cell, expression="None"):
        self.start(cell, expression)
        reply = self.reply()
        assert reply["status"] == "ok", "\n".join(reply["traceback"])
        return reply["user_expressions"]["value"]["data"]["text/plain"]
