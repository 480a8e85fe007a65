"""Defers Pillow's images while a data set reads its samples, and says what came of that."""

from __future__ import annotations

import contextlib
import sys
import types
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from recfeed._loader import to_tensor
from recfeed._loader.partial_batch import PartialBatch

if TYPE_CHECKING:
    from recfeed._deferred import Pending

# By package, the functions that decode a whole image without Pillow.
_OTHER_DECODERS = {
    "cv2": ("imread", "imdecode"),
    "torchvision.io": ("read_image", "decode_image", "decode_jpeg"),
}
_MAX_SEARCHED = 256  # objects, for one of those functions


@contextlib.contextmanager
def deferring(partial: PartialBatch) -> Iterator[None]:
    """The data set's own code for this batch runs inside this."""
    if "PIL.Image" not in sys.modules:
        yield
        return
    from recfeed import _deferred

    with _deferred.deferring(partial.context.tables.shared) as counts, to_tensor.in_one_pass():
        partial.counts.append(counts)
        yield


def prepare() -> None:
    """Check Pillow's pixels once, and not in each worker that is forked."""
    if "PIL.Image" in sys.modules:
        from recfeed import _deferred

        _deferred.obstacle()


def pending_of(image: Any) -> Pending | None:
    """The pixels of a deferred image, if nothing has rendered it yet."""
    if "PIL.Image" not in sys.modules:
        return None
    from recfeed import _deferred

    return _deferred.pending_of(image)


def describe(
    dataset: Any, defer: bool, counts: Mapping[str, float], otherwise: str
) -> list[tuple[str, str]]:
    """Lines for `explain`. `otherwise` is the advice if nothing stands in the way of deferring."""
    from recfeed import _deferred

    deferred, left = counts.get("deferred", 0), counts.get("not_deferred", 0)
    state = f"so far {deferred} images deferred, and {left} left to Pillow"
    kinds, forced = _counts_of("left to Pillow: ", counts), _counts_of("forced by ", counts)
    if kinds:
        state += " (" + ", ".join(f"{count} {kind}" for kind, count in kinds.most_common(3)) + ")"
    obstacle = _deferred.obstacle() if defer else "defer=False"
    advice = otherwise if deferred or left else "not known, since Pillow has opened no image so far"
    if obstacle:
        state = f"off, since {obstacle}"
        advice = "install the latest Pillow" if defer else "leave out defer=False"
    if not deferred and (decoder := _other_decoder(dataset)):
        state += f". Its code names {decoder}, which cannot be deferred"
        advice = (
            f"read with PIL.Image.open or rf.imread in place of {decoder}, and crop and resize "
            "before making an array"
        )
    elif 2 * sum(count for kind, count in kinds.items() if "JPEG" not in kind) > deferred + left:
        advice = "store the images as JPEG, of which only the crop is decoded"
    elif 2 * max(forced.values(), default=0) > deferred:
        ((name, count),) = forced.most_common(1)
        state += f". Pillow's {name} needed the pixels {count} times"
        advice = f"leave out {name}, or see that the crop and the resize come before it"
    return [("defer", state), ("faster", advice)]


def _counts_of(prefix: str, counts: Mapping[str, float]) -> Counter[str]:
    names = (name for name in counts if name.startswith(prefix))
    return Counter({name.removeprefix(prefix): int(counts[name]) for name in names})


def _other_decoder(dataset: Any) -> str | None:
    """Looks in its `__getitem__` and the like, and in what those name. Nothing is run."""
    readers = "__getitem__", "__getitems__", "__iter__", "__call__"
    found: list[tuple[Any, Any]] = [(dataset, None)]  # each with the object whose method it is
    seen: set[int] = set()
    for value, owner in found:
        if id(value) in seen or len(seen) > _MAX_SEARCHED:
            continue
        seen.add(id(value))
        if isinstance(value, types.FunctionType):
            names = _names_in(value.__code__)
            named = [value.__globals__[name] for name in names if name in value.__globals__]
            if decoder := _decoder_among(names, named):
                return decoder
            found += [(each, None) for each in named if isinstance(each, types.FunctionType)]
            for holder in [] if owner is None else [owner, *type(owner).__mro__]:
                own = getattr(holder, "__dict__", {})
                found += [(own[name], owner) for name in names if name in own]
        elif type(value) is list:  # as of a ConcatDataset or a Compose
            found += [(item, None) for item in value[:8]]
        elif isinstance(value, staticmethod):
            found.append((value.__func__, None))
        else:
            methods = (getattr(type(value), name, None) for name in readers)
            found += [(each, value) for each in methods if isinstance(each, types.FunctionType)]
    return None


def _names_in(code: types.CodeType) -> list[str]:
    inner = (each for each in code.co_consts if isinstance(each, types.CodeType))
    return [*code.co_names, *(name for each in inner for name in _names_in(each))]


def _decoder_among(names: list[str], named: list[Any]) -> str | None:
    """From the names that a function uses, and the values of those that are globals."""
    for package, functions in _OTHER_DECODERS.items():
        module = sys.modules.get(package)
        for name in (name for name in functions if name in names):
            own = module, getattr(module, name, None)
            is_global = module and any(value is each for value in named for each in own)
            if is_global or package.partition(".")[0] in names:
                return f"{package}.{name}"
    return None
