"""Pickles torch tensors as NumPy arrays, whose bytes can then travel in shared memory."""

from __future__ import annotations

import contextlib
import io
import pickle
import sys
from typing import Any


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        return reduce_tensor(value)


def dumps(value: Any) -> bytes:
    """torch's own pickle of a view, such as one index of a permutation, holds the whole tensor."""
    out = io.BytesIO()
    _Pickler(out, pickle.HIGHEST_PROTOCOL).dump(value)
    return out.getvalue()


def reduce_tensor(value: Any) -> Any:
    """A pickle reduction, or `NotImplemented` for anything but a plain tensor on the CPU."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(value, torch.Tensor):
        return NotImplemented
    kind = type(value)
    is_dense = value.layout is torch.strided and not value.is_nested and not value.is_quantized
    has_storage = kind.__torch_dispatch__ is torch.Tensor.__torch_dispatch__
    if not (is_dense and has_storage and value.device.type == "cpu"):
        return NotImplemented
    if kind is torch.Tensor and value.is_contiguous() and value.numel() and not value.__dict__:
        # NumPy refuses a gradient, a conjugate and a dtype that it lacks.
        with contextlib.suppress(RuntimeError, TypeError):
            return _from_numpy, (value.numpy(),)
    plain = value.as_subclass(torch.Tensor).detach().resolve_conj().resolve_neg()
    # Going through the axes in the order of their strides keeps a layout such as channels-last.
    axes = sorted(range(plain.dim()), key=lambda axis: -plain.stride(axis))
    axes = list(range(plain.dim())) if plain.is_contiguous() else axes
    ordered = plain.permute(axes).contiguous()
    data = ordered.as_strided((ordered.numel(),), (1,)).view(torch.uint8).numpy()
    arguments = (data, str(value.dtype), tuple(ordered.shape), axes, kind, value.requires_grad)
    return _rebuild, (*arguments, value.__dict__)


def _from_numpy(array: Any) -> Any:
    import torch

    return torch.from_numpy(array)


def _rebuild(
    data: Any, dtype: str, shape: Any, axes: Any, kind: Any, requires_grad: bool, attributes: Any
) -> Any:
    import torch

    element = getattr(torch, dtype.removeprefix("torch."))
    flat = torch.from_numpy(data).view(element) if data.size else torch.empty(0, dtype=element)
    tensor = flat.view(shape)
    if axes != sorted(axes):
        tensor = tensor.permute([axes.index(axis) for axis in range(len(axes))])
    tensor = tensor.detach()  # so that it is no view, which could not be a leaf of a graph
    if kind is not torch.Tensor:
        tensor = tensor.as_subclass(kind)
    tensor.__dict__.update(attributes)
    return tensor.requires_grad_() if requires_grad else tensor
