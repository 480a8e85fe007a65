"""Where an array lives, which is always host memory."""

from __future__ import annotations

from dataclasses import dataclass

from recfeed._core.errors import ConfigError
from recfeed.compat import _absent

__all__ = ["Context", "cpu", "cpu_pinned", "current_context"]
__getattr__ = _absent.attributes(__name__)


@dataclass(frozen=True)
class Context:
    device_type: str
    device_id: int = 0

    def __post_init__(self) -> None:
        _require_host(self)

    def __repr__(self) -> str:
        return f"{self.device_type}({self.device_id})"

    def __enter__(self) -> Context:
        return self

    def __exit__(self, *exception: object) -> None:
        pass


def _require_host(ctx: object) -> None:
    if ctx is not None and not str(ctx).startswith("cpu"):
        raise ConfigError(
            f"The context {ctx} is not available: these arrays live in host memory. Move one with "
            "torch.from_numpy(array).to(device)."
        )


def cpu(device_id: int = 0) -> Context:
    return Context("cpu", device_id)


def cpu_pinned(device_id: int = 0) -> Context:
    return Context("cpu_pinned", device_id)


def current_context() -> Context:
    return cpu()
