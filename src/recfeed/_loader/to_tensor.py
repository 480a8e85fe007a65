"""Does torchvision's conversion of a Pillow image to a normalised tensor in one pass.

`ToTensor`, `ToDtype`, `Normalize` and their like give each level of a channel one value. So the
user's own transforms run once, on an image of all 256 levels, and later images are looked up in
that result. The values, the type and the strides are then torch's own.
"""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core import _native, system

_V1, _V2 = "torchvision.transforms.transforms", "torchvision.transforms.v2"
_FUNCTIONAL = "torchvision.transforms.functional"
# By module and name, the transforms that make a tensor, and the arguments of those that may follow.
_CONVERTERS = {
    *((_V1, "ToTensor"), (_V1, "PILToTensor"), (f"{_V2}._deprecated", "ToTensor")),
    *((f"{_V2}._type_conversion", name) for name in ("PILToTensor", "ToImage")),
    *(("timm.data.transforms", name) for name in ("MaybeToTensor", "MaybePILToTensor")),
}
_FOLLOWERS = {
    (_V1, "ConvertImageDtype"): ("dtype",),
    (_V1, "Normalize"): ("mean", "std"),
    (f"{_V2}._misc", "ConvertImageDtype"): ("dtype",),
    (f"{_V2}._misc", "ToDtype"): ("dtype", "scale"),
    (f"{_V2}._misc", "Normalize"): ("mean", "std"),
    (f"{_V2}._type_conversion", "ToPureTensor"): (),
}
_MAX_TABLES = 64


class _State(threading.local):
    is_on = False
    place: Callable[[tuple[int, ...]], NDArray[np.float32] | None] | None = None


class _Table(NamedTuple):
    values: NDArray[np.float32]  # channels x 256
    kind: Any  # of the tensor
    interleaved: bool


_state = _State()
_tables: dict[Hashable, _Table | None] = {}


@contextlib.contextmanager
def in_one_pass() -> Iterator[None]:
    """Convert images in one pass on this thread. Others get torchvision's own code."""
    before, user = _state.is_on, object()
    try:
        _patches.apply(user)
        _state.is_on = True
        yield
    finally:
        _state.is_on = before
        _patches.undo(user)


def is_on() -> bool:
    return _state.is_on


def place_with(place: Callable[[tuple[int, ...]], NDArray[np.float32] | None] | None) -> None:
    """From now on, ask `place` for the memory of this thread's contiguous results."""
    _state.place = place


def _converted(image: Any, key: Hashable, convert: Callable[[Any], Any]) -> Any:
    """What `convert(image)` gives, or None if that must be called. `key` identifies it."""
    if not isinstance(image, sys.modules["PIL.Image"].Image) or image.mode not in ("RGB", "L"):
        return None
    torch = sys.modules["torch"]
    key = key, image.mode, torch.get_default_dtype()
    try:
        table = _tables[key]
    except KeyError:
        if len(_tables) >= _MAX_TABLES:
            _tables.clear()
        table = _tables[key] = _table_of(convert, image.mode)
    if table is None or min(image.size) < 2:  # whose strides follow other rules
        return None
    from recfeed._deferred import pending_of

    pending = pending_of(image)
    levels = pending.levels(table.interleaved) if pending else np.atleast_3d(image)
    from_interleaved = table.interleaved or not pending
    shape = levels.shape
    if from_interleaved and not table.interleaved:
        shape = shape[2], shape[0], shape[1]
    out = _state.place(shape) if _state.place and not table.interleaved else None
    if is_read_soon := out is None:
        tensor = torch.empty(shape, dtype=torch.float32, device="cpu")
        out = tensor.numpy()
    else:
        tensor = torch.from_numpy(out)
    _native.look_up(levels, from_interleaved, table.values, out, table.interleaved, is_read_soon)
    tensor = tensor.permute(2, 0, 1) if table.interleaved else tensor
    return tensor if table.kind is torch.Tensor else tensor.as_subclass(table.kind)


def _table_of(convert: Callable[[Any], Any], mode: str) -> _Table | None:
    """None unless it gives float32."""
    ramp = sys.modules["PIL.Image"].frombytes("L", (256, 2), bytes(range(256)) * 2).convert(mode)
    _state.is_on = False
    try:
        tensor = convert(ramp)
        values = tensor.numpy()
    except Exception:  # which it will raise again for the real image
        return None
    finally:
        _state.is_on = True
    if values.dtype != np.float32 or values.shape != (len(mode), 2, 256):
        return None
    return _Table(values[:, 0].copy(), type(tensor), tensor.stride(0) == 1)


def _argument_key(value: Any) -> Hashable:
    """None for anything but a dtype, a number, or a number for each channel."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, (list, tuple)):
        return tuple(value) if all(isinstance(item, (int, float)) for item in value) else None
    return value if isinstance(value, (int, float, sys.modules["torch"].dtype)) else None


def _is_unchanged(transform: Any, method: str) -> bool:
    """Whether calling it runs only its library's code. Scripts add hooks and replace methods."""
    own, kind = vars(transform), type(transform)
    if own.get("_forward_hooks") or own.get("_forward_pre_hooks") or method in own:
        return False
    return _is_from(getattr(kind, method), kind.__module__.partition(".")[0])


def _is_from(function: Any, package: str) -> bool:
    return str(getattr(function, "__globals__", {}).get("__name__")).startswith(f"{package}.")


def _key_of(transform: Any, arguments: Sequence[str]) -> Hashable:
    key = type(transform), *(_argument_key(getattr(transform, name)) for name in arguments)
    methods = [name for name in ("forward", "transform") if hasattr(key[0], name)] or ["__call__"]
    is_known = None not in key and all(_is_unchanged(transform, name) for name in methods)
    return key if is_known else None


def _name_of(transform: Any) -> tuple[str, str]:
    return type(transform).__module__, type(transform).__qualname__


def _in_turn(transforms: Sequence[Any], image: Any) -> Any:
    for transform in transforms:
        image = transform(image)
    return image


def _composed(transforms: Sequence[Any], image: Any) -> Any:
    at = 0
    while at < len(transforms):
        keys, tensor = [], None
        if _name_of(transforms[at]) in _CONVERTERS and (key := _key_of(transforms[at], ())):
            keys.append(key)
            for transform in transforms[at + 1 :]:
                arguments = _FOLLOWERS.get(_name_of(transform))
                if arguments is None or not (key := _key_of(transform, arguments)):
                    break
                keys.append(key)
            run = functools.partial(_in_turn, transforms[at : at + len(keys)])
            tensor = _converted(image, tuple(keys), run)
        if tensor is None:
            image, at = transforms[at](image), at + 1
        else:
            image, at = tensor, at + len(keys)
    return image


# Each of the next three stands in for `original`.


def _compose(original: Any, self: Any, /, *inputs: Any, **named: Any) -> Any:
    if named or len(inputs) != 1 or type(self.transforms) not in (list, tuple):
        return original(self, *inputs, **named)
    return _composed(self.transforms, inputs[0])


def _to_tensor(original: Any, /, pic: Any) -> Any:
    tensor = _converted(pic, "to_tensor", original)
    return original(pic) if tensor is None else tensor


def _preset(original: Any, self: Any, /, *inputs: Any, **named: Any) -> Any:
    """`weights.transforms()` of a classifier, which calls the functional forms."""
    is_image = len(inputs) == 1 and isinstance(inputs[0], sys.modules["PIL.Image"].Image)
    if named or not is_image or not (key := _key_of(self, ("mean", "std"))):
        return original(self, *inputs, **named)
    functional = sys.modules[_FUNCTIONAL]

    def convert(image: Any) -> Any:
        floats = functional.convert_image_dtype(functional.pil_to_tensor(image))
        return functional.normalize(floats, self.mean, self.std)

    resizing = {"interpolation": self.interpolation, "antialias": self.antialias}
    image = functional.resize(inputs[0], self.resize_size, **resizing)
    image = functional.center_crop(image, self.crop_size)
    tensor = _converted(image, key, convert)
    return convert(image) if tensor is None else tensor


def _stand_in(original: Any, function: Callable[..., Any]) -> Any:
    @functools.wraps(original)
    def call(*arguments: Any, **named: Any) -> Any:
        if _state.is_on:
            return function(original, *arguments, **named)
        return original(*arguments, **named)

    return call


class _Patches:
    """They are in torchvision only while some thread needs them."""

    # The module, its class if any, the attribute and its replacement. The preset's `forward` stays
    # as it is, since TorchScript reads its source.
    _PLACES = (
        (_FUNCTIONAL, None, "to_tensor", _to_tensor),
        (_V1, "Compose", "__call__", _compose),
        (f"{_V2}._container", "Compose", "forward", _compose),
        ("torchvision.transforms._presets", "ImageClassification", "__call__", _preset),
    )

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._users: set[object] = set()
        self._applied: list[tuple[Any, str, Any, Any]] = []  # with what was there, and what is
        system.at_fork(after_in_child=lambda: setattr(self, "_lock", threading.RLock()))

    def apply(self, user: object) -> None:
        with self._lock:
            self._users.add(user)
            if self._applied or not self._fit():
                return
            for module, kind, name, function in self._PLACES:
                owner: Any = sys.modules.get(module)
                if owner := getattr(owner, kind, None) if kind else owner:
                    own = vars(owner).get(name)
                    if own is None or _is_from(own, "torchvision"):
                        stand_in = _stand_in(getattr(owner, name), function)
                        self._applied.append((owner, name, own, stand_in))
                        setattr(owner, name, stand_in)

    def undo(self, user: object) -> None:
        with self._lock:
            self._users.discard(user)
            while self._applied and not self._users:
                owner, name, own, stand_in = self._applied.pop()
                if vars(owner).get(name) is stand_in:
                    delattr(owner, name) if own is None else setattr(owner, name, own)

    def _fit(self) -> bool:
        """Whether torchvision is in use, with its own arithmetic."""
        names = "to_tensor", "pil_to_tensor", "convert_image_dtype", "normalize"
        module = sys.modules.get(_FUNCTIONAL)
        return all(_is_from(getattr(module, name, None), "torchvision") for name in names)


_patches = _Patches()
