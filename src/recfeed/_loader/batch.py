"""A batch of images and targets."""

from __future__ import annotations

import copy
import dataclasses
import sys
import weakref
from collections.abc import Iterator, Sized
from typing import Any, cast

from recfeed._core import trees
from recfeed._core.errors import ConfigError
from recfeed._core.targets import Boxes, NoSample
from recfeed._sources.base import Source
from recfeed._sources.lazy import LazySequence


def names_of(source: Any, indices: list[int]) -> list[str]:
    """Those of a data set that is no `Source` are its indices. Padding, which is -1, has none."""
    real = [index for index in indices if index >= 0]
    names = getattr(source, "names", None) if isinstance(source, Source) else None
    if isinstance(names, LazySequence):
        found = iter(names.take(real))
    else:  # a subclass may have `names` of its own, for its samples or for anything else
        is_by_sample = isinstance(names, Sized) and len(names) == len(source)
        found = (str(cast(Any, names)[index] if is_by_sample else index) for index in real)
    return [next(found) if index >= 0 else "" for index in indices]


class _Names(tuple[Any, Any]):
    """A source and some indices in it. Copying or saving a batch must not take the source along."""

    def looked_up(self) -> list[str] | None:
        source = self[0]
        if isinstance(source, weakref.ref) and (source := source()) is None:
            return None
        return names_of(source, self[1].tolist())

    def __deepcopy__(self, memo: Any) -> _Names:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return copy.copy, (self.looked_up(),)


@dataclasses.dataclass(eq=False)
class Batch:
    """A batch of images and their targets. It unpacks as `(images, targets)`.

    The loader never overwrites a batch. You may keep it for as long as you like, also after the
    loader has gone, and it holds no file descriptor. Under JAX it is a pytree of its three fields.

    Attributes:
        images: The images, in the loader's dtype and layout.
        targets: Their targets. Classes are int64, and floats and vectors are float32.
        indices: For each row, the source's index of the sample that was really delivered, or -1
            for padding.

    Example:
        >>> batch = next(iter(rf.Loader(source, [T.CenterCrop(64)], batch_size=2)))
        >>> images, labels = batch
        >>> batch.indices.tolist()
        [0, 1]
    """

    __module__ = "recfeed"
    _names = cast(Any, None)  # no field, so that whatever maps over the fields passes it by

    images: Any
    targets: Any
    indices: Any

    @classmethod
    def _of(cls, images: Any, targets: Any, indices: Any, source: Any, on_host: Any) -> Batch:
        batch = cls(images, targets, indices)
        batch._names = _Names((source, on_host.copy()))
        return batch

    @property
    def names(self) -> list[str] | None:
        """Each row's name in `source.names`, or "" for padding. They are looked up on demand.

        None for a batch that was rebuilt from its arrays, as inside a jitted function, and once
        a source with a `read` of its own has been dropped.
        """
        return self._names.looked_up() if type(self._names) is _Names else self._names

    @property
    def valid(self) -> Any:
        """For each row, whether it is a sample and not padding."""
        return self.indices >= 0

    def to(self, device: Any, *, non_blocking: bool = False) -> Batch:
        """Return the same batch with its torch tensors on a device.

        Args:
            device: What `torch.Tensor.to` takes.
            non_blocking: Whether the copies may go on after this returns.
        """
        torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
        if jax is not None and isinstance(self.indices, jax.Array):
            raise ConfigError(
                "Batch.to moves torch's tensors. For JAX use jax.device_put(batch, device)."
            )
        if torch is None or not isinstance(self.indices, torch.Tensor):
            if str(device) != "cpu":
                raise ConfigError(
                    f"NumPy arrays cannot move to {device}. Make the loader with output='torch'."
                )
            return self
        device = torch.device(device)  # a dtype would convert the labels too

        def move(leaf: Any) -> Any:
            is_tensor = isinstance(leaf, torch.Tensor)
            return leaf.to(device, non_blocking=non_blocking) if is_tensor else leaf

        moved: Batch = trees.map_leaves(move, self)
        return moved

    def __iter__(self) -> Iterator[Any]:
        return iter((self.images, self.targets))

    def __len__(self) -> int:
        return 2

    def __getitem__(self, index: Any) -> Any:
        return (self.images, self.targets)[index]


_registered: set[str] = set()


def register_with_frameworks() -> None:
    """Let JAX map over `Batch` and `Boxes`, if the user has imported it. That takes long."""
    tree_util = sys.modules.get("jax.tree_util")
    if "jax" not in _registered and hasattr(tree_util, "register_pytree_node"):
        _registered.add("jax")
        tree_util.register_pytree_node(  # type: ignore[union-attr]
            Batch,
            lambda batch: ((batch.images, batch.targets, batch.indices), None),
            lambda _, fields: Batch(*fields),
        )
        for kind in (Boxes, NoSample):
            tree_util.register_pytree_node(kind, _flattened, _unflattened)  # type: ignore[union-attr]


def _flattened(boxes: Boxes) -> tuple[list[Any], Any]:
    names = tuple(field.name for field in dataclasses.fields(Boxes))
    return [getattr(boxes, name) for name in names], (type(boxes), names, boxes.flip_index)


def _unflattened(structure: Any, columns: Any) -> Boxes:
    kind, names, flip_index = structure
    boxes: Boxes = object.__new__(kind)
    vars(boxes).update(zip(names, columns, strict=True), flip_index=flip_index)
    return boxes
