"""Messages between a loader and one worker. No lock or queue is shared, so a kill jams nothing."""

from __future__ import annotations

import socket
import struct
from collections import deque
from collections.abc import Sequence

from recfeed._core.system.sockets import Wire

_HEADER = struct.Struct("<QI")  # the message's bytes and descriptors


class Channel:
    """One end. It blocks, or does not, as its socket does. The parent gives its `worker`'s id."""

    def __init__(self, end: socket.socket, worker: int | None = None) -> None:
        self.socket = end
        self._wire = Wire(end, worker)
        self._received = bytearray()
        self._unsent: deque[tuple[memoryview, Sequence[int]]] = deque()

    @property
    def is_backed_up(self) -> bool:
        return bool(self._unsent)

    def send(self, message: bytes, descriptors: Sequence[int] = ()) -> None:
        header = _HEADER.pack(len(message), len(descriptors)) + self._wire.announce(descriptors)
        self._unsent.append((memoryview(header + message), descriptors))
        self.flush()

    def flush(self) -> None:
        """Send what the socket takes. That the other end is gone shows in `receive`."""
        while self._unsent:
            data, descriptors = self._unsent[0]
            try:
                sent = self._wire.send(data, descriptors)
            except BlockingIOError:
                return
            except ConnectionError:
                self._unsent.clear()
                return
            self._unsent[0] = (data[sent:], () if sent else descriptors)
            if sent == len(data):
                self._unsent.popleft()

    def receive(self) -> tuple[bytes, list[int]] | None:
        """The next message, or None if it is not all there yet. Raises `EOFError` at the end."""
        while True:
            if len(self._received) >= _HEADER.size:
                size, count = _HEADER.unpack_from(self._received)
                start = _HEADER.size + count * Wire.BYTES_PER_DESCRIPTOR
                if len(self._received) >= (end := start + size):
                    announced = self._received[_HEADER.size : start]
                    message = bytes(self._received[start:end])
                    del self._received[:end]
                    return message, self._wire.claim(count, announced)
            try:
                data = self._wire.receive()
            except BlockingIOError:
                return None
            except ConnectionError:
                raise EOFError from None
            if not data:
                raise EOFError
            self._received += data

    def close(self) -> None:
        self._wire.close()
