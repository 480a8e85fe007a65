"""What every source does, given where its samples are."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import outside_faults, randomness, user_code, validate
from recfeed._core._native import SeekEntry, Status
from recfeed._core.errors import ConfigError, SampleError, SampleFault, warn
from recfeed._io import Storage
from recfeed._io.byte_range import ByteRange, failed, in_memory
from recfeed._sources.chunk import (
    DEFAULT_MAX_PIXELS,
    HEAD_BYTES,
    UNKNOWN,
    WHOLE,
    Chunk,
    Decoding,
)
from recfeed._sources.classes import shared_list
from recfeed._sources.columns import Located, Schema, Selected
from recfeed._sources.issues import SampleLocation, location_text, sample_error
from recfeed._sources.lazy import Lazy, position_in
from recfeed._sources.rotation import told_by_mark

TARGET = "target"
# Before the name of a table's column that is called "image" or "target", but is not that.
OWN_COLUMN = "the column "


class Source(validate.Checked):
    """Encoded images and their targets. Everything that `rf.open` returns is a `Source`.

    `source[i]` gives a sample's pixels and its target, and `source.read(i)` gives its encoded
    bytes and its target. `names`, `targets` and `sizes` are lazy sequences that decode no image.
    `classes` lists the class names, or is None if the data has none. A sample with no label has
    the target -1.

    To read a format of your own, subclass this and define `__len__` and `read`. A loader calls your
    `read` in worker processes, and still decodes the bytes natively. If you have pixels and not
    files, define `__getitem__` in place of `read`, and return a (height, width, channels) array
    with the target.

    Every source takes the options below. A file's bytes decide how it is decoded, whatever its
    name, and the pixels equal Pillow's. docs/reference/formats.md has the rules for rotated, deep
    and transparent images.

    Args:
        classes: The class names, in the order of their numbers. Data that has names of its own is
            renumbered to match, and a label that is not in the list is an error. Pass a training
            set's `classes` to a validation set that is stored elsewhere.
        mode: "RGB", "L" or "RGBA", which give 3, 1 or 4 channels of 8 bits. "stored" keeps each
            file's own values and bands, for depth maps, scans and satellite images. A batch then
            holds those values unscaled, and steps that need 8-bit colour are refused.
        max_pixels: An image with more pixels is refused from its header, before it takes any
            memory. This replaces Pillow's `MAX_IMAGE_PIXELS`.
        exif: True turns every image upright by its EXIF orientation, and False turns none. "auto"
            turns an image unless its boxes or its mask describe the picture as it is stored.
        value_range: The (low, high) values of an image deeper than 8 bits that become 0 and 255,
            such as (0, 4095) for a 12-bit camera. Values outside the range are clipped.
        background: The grey level or the RGB colour that transparent pixels are composited on.
            By default the alpha channel is dropped, as in Pillow.
        draft: Decode a JPEG at 1/2, 1/4 or 1/8 of its size if the first resize shrinks it at least
            that much, as Pillow's `draft` does. That is faster on large photos. The pixels differ
            slightly, so use the same setting for training and for inference.
        storage_options: For data at a URL, the arguments of its fsspec file system, such as
            `{"anon": True}`. Three more keys are recfeed's own. `timeout_s` is how long a failed
            read is tried again, 120 by default. `cache_mb` turns on a cache of that size on a
            local disk, and `cache_dir` says where that cache is.

    Example:
        >>> class Rows(rf.Source):
        ...     def __init__(self, rows):
        ...         super().__init__(mode="L")
        ...         self.rows = rows
        ...     def __len__(self):
        ...         return len(self.rows)
        ...     def read(self, index):
        ...         return self.rows[index]
        >>> encoded = Path("recfeed-demo/photos/train/aurora/0.jpg").read_bytes()
        >>> image, label = Rows([(encoded, 7)])[0]
        >>> image.shape[2], label
        (1, 7)
    """

    # The defaults serve a subclass that does not call this constructor.
    classes: Sequence[str] | None = None
    _decoding = Decoding()
    _storage = Storage()
    _target_field = TARGET  # the name in `fields` of what `(image, target)` has as its target
    _python_reason: str | None = None  # why the engine cannot load this source's samples
    _has_int64_masks = False  # in a batch. Until then they keep their own, narrower dtype

    names = Lazy("_names", "The name of each sample: its relative path, or its key.")
    targets = Lazy("_targets", "The target of each sample. No image is decoded.")
    sizes = Lazy("_sizes", "The (height, width) of each image from its header, or zeros if bad.")

    def __init__(
        self,
        *,
        classes: Iterable[str] | None = None,
        mode: str = "RGB",
        max_pixels: float = DEFAULT_MAX_PIXELS,
        exif: bool | str = "auto",
        value_range: Sequence[float] | None = None,
        background: int | Sequence[int] | None = None,
        draft: bool = False,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._take_source_options(
            classes, mode, max_pixels, exif, value_range, background, storage_options, draft
        )

    def _take_source_options(
        self,
        classes: Any,
        mode: str,
        max_pixels: Any,
        exif: Any,
        value_range: Any,
        background: Any,
        storage: Any,
        draft: Any,
    ) -> None:
        self._storage = Storage.of(storage)
        if classes is not None:
            self.classes = shared_list(_class_names(classes))
        self._decoding = Decoding.of(mode, max_pixels, exif, value_range, background, draft)

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__")

    @cached_property  # which a subclass can assign to, for a purpose of its own
    def fields(self) -> dict[str, str]:
        """The name and the kind of each field of a sample. A loader's `fields` chooses among them.

        Steps change the field of kind "image", and move those of kind "mask" and "objects" along
        with it. They leave the kinds "class", "array", "text" and "other" as they are.
        """
        kinds = self._field_kinds()
        return {name: "image" if kind == "partner" else kind for name, kind in kinds.items()}

    def read(self, index: int) -> tuple[bytes, Any]:
        """Return the encoded image and the target of one sample.

        Args:
            index: The sample's position in the source.
        """
        raise NotImplementedError(f"{type(self).__name__} must define read")

    def __getitem__(self, index: int) -> tuple[NDArray[Any], Any]:
        """The image, as height x width x channels, and the target of one sample.

        The image is uint8 or, with `mode="stored"`, also uint16, int16 or float32.
        """
        position = position_in(index, len(self))
        chunk = self._fetch([position])
        try:
            if chunk.faults:
                raise chunk.faults[0]
            image = chunk.whole(0)
        except SampleFault as fault:
            raise self._error(position, fault) from fault.__cause__
        self._warn_once(self._chunk_warnings(chunk, [position]))
        return image, chunk.values[TARGET][0]

    def __iter__(self) -> Iterator[tuple[NDArray[Any], Any]]:
        return (self[index] for index in range(len(self)))

    def subset(self, indices: Any) -> Source:
        """Return a source with only some of the samples. It loads as fast as the whole.

        Args:
            indices: The samples' positions, in the order that you want, or a boolean for each
                sample.

        Example:
            >>> len(source.subset([label == 0 for label in source.targets]))
            16
        """
        return Subset(self, _positions(indices, len(self)))

    def split(
        self, fraction: float, *, seed: int = 0, stratify: bool = False
    ) -> tuple[Source, Source]:
        """Return a random `fraction` of the samples, and the rest. Both keep this source's order.

        Args:
            fraction: The share of the samples that the first part gets, from 0 to 1.
            seed: The random seed.
            stratify: Give the first part that share of each class, to within one sample.

        Example:
            >>> val, train = source.split(0.25, stratify=True)
            >>> len(val), len(train)
            (16, 48)
        """
        count = len(self)
        first = math.floor(validate.real("fraction", fraction, 0, 1) * count + 0.5)
        key = randomness.key(
            validate.integer("seed", seed, 0, randomness.MAX_SEED), randomness.Purpose.SPLIT
        )
        order = randomness.shuffled(key, count, 0, count)
        if validate.flag("stratify", stratify) and count:
            order = order[_stratified(self._class_numbers()[order], first)]
        return Subset(self, np.sort(order[:first])), Subset(self, np.sort(order[first:]))

    def _class_numbers(self) -> NDArray[Any]:
        if isinstance(self.targets[0], (int, np.integer)):
            numbers = np.asarray(self.targets)
            if numbers.dtype.kind in "biu" and (numbers != -1).any():
                return numbers
        raise ConfigError(
            "stratify=True needs a class as each sample's target, and this source has none. "
            "Leave it out."
        )

    def _field_kinds(self) -> dict[str, str]:
        return {"image": "image", TARGET: "other"}

    def _runs_user_code(self) -> bool:
        return True

    def _decodes_itself(self) -> bool:
        """Whether a subclass has its own `__getitem__`, which a loader must then go through."""
        return type(self).__getitem__ is not Source.__getitem__

    def _schema(self, fields: Sequence[str] = (TARGET,), reads_image: bool = True) -> Schema:
        """The columns of those fields, for a source that runs no user code.

        Without `reads_image` the image is read only if one of the fields depends on it.
        """
        raise NotImplementedError

    def _fetch(
        self,
        indices: list[int],
        limit: int = WHOLE,
        *,
        fields: Sequence[str] = (TARGET,),
        reads_image: bool = True,
        held: Located | None = None,
        seed_for: Callable[[int], int] | None = None,
    ) -> Chunk:
        """Read some samples, and no more than `limit` bytes of each image.

        Args:
            fields, reads_image: as for `_schema`.
            held: what has been read ahead by that schema.
            seed_for: gives the seed for the user's `read` of a slot, or raises the slot's fault.
        """
        ranges, targets, faults, upright = [], [], {}, {}
        for slot, index in enumerate(indices):
            try:
                encoded, target, upright[slot] = self._call_read(index, seed_for and seed_for(slot))
            except SampleFault as fault:
                encoded, target, faults[slot] = failed(Status.missing), UNKNOWN, fault
            ranges.append(encoded)
            targets.append(target)
        chunk = Chunk.of(ranges, self._decoding, limit)
        chunk.faults.update(faults)
        chunk.values[TARGET] = targets
        for slot, is_upright in upright.items():
            chunk.settle_rotation(slot, targets[slot], is_upright)
        return chunk

    def _call_read(self, index: int, seed: int | None) -> tuple[ByteRange, Any, bool | None]:
        what = f"{type(self).__name__}.read"
        sample = user_code.call("read", what, seed, self.read, index)
        try:
            encoded, target = sample
            if math.prod(getattr(encoded, "shape", ())[1:]) > 1:  # pixels, not a file
                raise TypeError
            return in_memory(encoded), target, told_by_mark(encoded)
        except (TypeError, ValueError):
            raise SampleFault("read", f"{what} must return (encoded bytes, target)") from None

    def _location(self, index: int) -> SampleLocation:
        return SampleLocation()

    def _names(self, indices: list[int]) -> list[str]:
        return list(map(str, indices))

    def _describe(self) -> str:
        return f"{type(self).__name__}, {len(self)} samples"

    def _cite(self, index: int) -> str:
        return location_text(index, self._location(index))

    def _error(self, index: int, fault: SampleFault) -> SampleError:
        return sample_error(index, self._location(index), fault)

    def _warn_once(self, warnings: dict[str, str]) -> None:
        told = self.__dict__.setdefault("_told", set())
        for kind in warnings.keys() - told:
            told.add(kind)
            warn(warnings[kind])

    def _target_warnings(self, chunk: Chunk, indices: list[int]) -> dict[str, str]:
        return {
            topic: f"{self._cite(indices[slot])}: {issue}. Any other "
            "such sample is treated alike; `recfeed check` lists them all."
            for topic, (slot, issue) in chunk.warnings.items()
            if slot not in chunk.faults
        }

    def _chunk_warnings(self, chunk: Chunk, indices: list[int]) -> dict[str, str]:
        """What the user should hear about these samples, once for each kind."""
        warnings = self._target_warnings(chunk, indices)
        for state in (SeekEntry.stale, SeekEntry.damaged):
            for slot in chunk.slots_with(state)[:1]:
                warnings[state.name] = (
                    f"{self._cite(indices[slot])} has a {state.name} "
                    "entry in its .seek file. It is not used, nor is any other such entry. "
                    "Run `recfeed index` again."
                )
        return warnings

    def _targets(self, indices: list[int]) -> list[Any]:
        heads = self._fetch(indices, HEAD_BYTES, reads_image=False)
        self._warn_once(self._target_warnings(heads, indices))
        targets = heads.values[TARGET]
        for slot in heads.faults:
            whole = self._fetch([indices[slot]], reads_image=False)
            (targets[slot],) = whole.values[TARGET]
            if targets[slot] is UNKNOWN:
                raise self._error(indices[slot], whole.faults[0]) from whole.faults[0].__cause__
            self._warn_once(self._target_warnings(whole, [indices[slot]]))
        return targets

    def _targets_array(self) -> NDArray[Any] | None:
        """All targets at once, where that is faster than one by one."""
        return None

    def _sizes(self, indices: list[int]) -> list[tuple[int, int]]:
        sizes = self._header_sizes(indices)
        if error := next((size for size in sizes if isinstance(size, SampleError)), None):
            advice = (
                "`sizes` has (0, 0) for it and any other such sample; `recfeed check` lists them."
            )
            self._warn_once({"sizes": f"{error} {advice}"})
        return [(0, 0) if isinstance(size, SampleError) else size for size in sizes]

    def _header_sizes(self, indices: list[int]) -> list[tuple[int, int] | SampleError]:
        heads = self._fetch(indices, HEAD_BYTES, fields=())
        sizes: list[tuple[int, int] | SampleError] = []
        for slot, index in enumerate(indices):
            try:
                # Whether an image is rotated may depend on its annotation.
                if heads.probes[slot].height and heads.probes[slot].orientation == 1:
                    plan = heads.plan(slot)
                else:
                    whole = self._fetch([index])
                    if whole.faults and whole.faults[0].stage != "label":
                        raise whole.faults[0]
                    plan = whole.plan(0)
                sizes.append((plan.height, plan.width))
            except SampleFault as fault:
                error = self._error(index, fault)
                if outside := fault.__cause__ and outside_faults.behind(
                    fault.__cause__, str(error)
                ):
                    raise outside from None
                sizes.append(error)
        return sizes


class Subset(Source):
    _whole: Source
    _positions: NDArray[np.int64]

    def __init__(self, whole: Source, positions: NDArray[np.int64]) -> None:
        self.classes = whole.classes
        self._decoding = whole._decoding
        self._target_field, self._python_reason = whole._target_field, whole._python_reason
        self._has_int64_masks = whole._has_int64_masks
        # A subset of a subset points at the whole, so that many rounds of it cost no more than one.
        if type(whole) is Subset and "names" not in vars(whole):
            positions, whole = whole._positions[positions], whole._whole
        self._whole = whole
        self._positions = positions

    def __len__(self) -> int:
        return len(self._positions)

    def _field_kinds(self) -> dict[str, str]:
        return self._whole._field_kinds()

    def read(self, index: int) -> tuple[bytes, Any]:
        return self._whole.read(int(self._positions[position_in(index, len(self))]))

    def __getitem__(self, index: int) -> tuple[NDArray[np.uint8], Any]:
        if self._decodes_itself():
            return self._whole[int(self._positions[position_in(index, len(self))])]
        return super().__getitem__(index)

    def __repr__(self) -> str:
        return f"<{self._describe()}>"

    @cached_property
    def image_ids(self) -> list[Any]:
        """If the whole is COCO."""
        image_ids = self._whole.image_ids  # type: ignore[attr-defined]
        return [image_ids[position] for position in self._positions.tolist()]

    @property
    def category_ids(self) -> Any:
        return self._whole.category_ids  # type: ignore[attr-defined]

    def _runs_user_code(self) -> bool:
        return self._whole._runs_user_code()

    def _decodes_itself(self) -> bool:
        return self._whole._decodes_itself()

    def _schema(self, fields: Sequence[str] = (TARGET,), reads_image: bool = True) -> Schema:
        image, columns, exif, rules = self._whole._schema(fields, reads_image)
        return Schema(
            None if image is None else Selected(image, self._positions),
            {name: Selected(column, self._positions) for name, column in columns.items()},
            exif,
            rules,
        )

    def _fetch(self, indices: list[int], limit: int = WHOLE, **options: Any) -> Chunk:
        return self._whole._fetch(self._positions[indices].tolist(), limit, **options)

    def _location(self, index: int) -> SampleLocation:
        return self._whole._location(int(self._positions[index]))

    def _names(self, indices: list[int]) -> list[str]:
        names = self._whole.names
        return [names[position] for position in self._positions[indices].tolist()]

    def _targets_array(self) -> NDArray[Any] | None:
        whole = self._whole._targets_array() if 16 * len(self) > len(self._whole) else None
        return None if whole is None else whole[self._positions]

    def _describe(self) -> str:
        return f"{len(self)} samples of {self._whole._describe()}"


def _stratified(classes: NDArray[Any], count: int) -> NDArray[np.intp]:
    """Return an order whose first `count` positions have the same share of each class."""
    _, first, codes, sizes = np.unique(classes, True, True, True)
    shares, remainders = np.divmod(sizes * count, len(classes))
    # Of classes with equal remainders, those that come first are rounded up.
    shares[np.lexsort((first, -remainders))[: count - shares.sum()]] += 1
    by_class = np.argsort(codes, kind="stable")
    ranks = np.arange(len(classes)) - np.repeat(sizes.cumsum() - sizes, sizes)
    is_taken = ranks < np.repeat(shares, sizes)
    return np.concatenate([by_class[is_taken], by_class[~is_taken]])


def _class_names(classes: Any) -> list[str]:
    names = validate.names("classes", classes)
    if not names:
        raise ConfigError("classes must name at least one class.")
    return names


def _positions(indices: Any, length: int) -> NDArray[np.int64]:
    if isinstance(indices, slice):
        return np.arange(length, dtype=np.int64)[indices]
    array = np.asarray(list(indices) if isinstance(indices, (Iterator, set)) else indices)
    if array.dtype == bool and array.shape == (length,):
        return np.flatnonzero(array).astype(np.int64)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise ConfigError(
            f"indices must be whole numbers, or one boolean for each of the {length} samples."
        )
    if (outside := array[(array < -length) | (array >= length)]).size:
        raise ConfigError(f"indices holds {outside[0]}, but the source has {length} samples.")
    return array.astype(np.int64) % max(length, 1)
