"""A drop-in for `torch.utils.data.DataLoader`. docs/torch.md says where it differs."""

from recfeed.compat.torch._loader import DataLoader

__all__ = ["DataLoader"]
