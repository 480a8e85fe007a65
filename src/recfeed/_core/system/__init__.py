"""All that differs between Linux, macOS and Windows. docs/platforms.md has the overview.

This module is light. Only worker processes need the others: `memory`, `sockets`, `processes` and
`descriptors`.
"""

from recfeed._core.system.files import (
    NO_FOLLOW,
    encoding_buffer,
    identity,
    lock,
    read_at,
    remove_closed,
)
from recfeed._core.system.leases import leased
from recfeed._core.system.machine import (
    CAN_FORK,
    IS_LINUX,
    at_fork,
    core_quota,
    cores,
    host_name,
    sleeps,
)

__all__ = [
    "CAN_FORK",
    "IS_LINUX",
    "NO_FOLLOW",
    "at_fork",
    "core_quota",
    "cores",
    "encoding_buffer",
    "host_name",
    "identity",
    "leased",
    "lock",
    "read_at",
    "remove_closed",
    "sleeps",
]
