"""What every source does, given where its samples are."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from recfeed._core import randomness, user_code, validate
from recfeed._core._native import SeekEntry
from recfeed._core.errors import ConfigError, SampleError, SampleFault, warn
from recfeed._io import Storage
from recfeed._io.byte_range import NOWHERE, ByteRange, in_memory
from recfeed._sources import ahead
from recfeed._sources.chunk import CHANNELS, DEFAULT_MAX_PIXELS, HEAD_BYTES, WHOLE, Chunk, Decoding
from recfeed._sources.fetching import fetch
from recfeed._sources.lazy import Lazy, position_in
from recfeed._sources.location import SampleLocation, location_text, sample_error
from recfeed._sources.pending import Pending
from recfeed._sources.rotation import OnTurned, Turned

Located: TypeAlias = tuple[list[ByteRange], list[Any]]


class Source(validate.Checked):
    """Encoded images and their targets. A subclass defines `__len__` and `read`.

    Args:
        classes: the class names, in the order of their numbers.
        mode: "RGB", "L" or "RGBA", which give 3, 1 and 4 channels.
        max_pixels: a larger image is refused before anything is allocated for it.
        exif: True turns images upright by their EXIF orientation, and False ignores it. "auto"
            ignores it with one warning.
        storage_options: for data at a URL, the arguments of its fsspec file system.
    """

    # The defaults serve a subclass that does not call this constructor.
    classes: Sequence[str] | None = None
    _decoding = Decoding()
    _storage = Storage()

    names = Lazy("_names", "The name of each sample: its relative path, or its key.")
    targets = Lazy("_targets", "The target of each sample. No image is decoded.")
    sizes = Lazy("_sizes", "The (height, width) of each image, from its header.")

    def __init__(
        self,
        *,
        classes: Iterable[str] | None = None,
        mode: str = "RGB",
        max_pixels: float = DEFAULT_MAX_PIXELS,
        exif: bool | str = "auto",
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._storage = Storage.of(storage_options)
        if classes is not None:
            self.classes = _class_names(classes)
        if isinstance(exif, str):
            validate.choice("exif", exif, ["auto"])
        if isinstance(max_pixels, float) and max_pixels.is_integer():
            max_pixels = int(max_pixels)
        self._decoding = Decoding(
            validate.choice("mode", mode, CHANNELS),
            validate.integer("max_pixels", max_pixels, 1),
            None if exif == "auto" else validate.flag("exif", exif),
        )

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__")

    def read(self, index: int) -> tuple[bytes, Any]:
        """The encoded image and the target of one sample."""
        raise NotImplementedError(f"{type(self).__name__} must define read")

    def __getitem__(self, index: int) -> tuple[NDArray[np.uint8], Any]:
        """The image, as uint8 height x width x channels, and the target of one sample."""
        position = position_in(index, len(self))
        chunk, targets = self._fetch([position])
        try:
            if chunk.faults:
                raise chunk.faults[0]
            image = chunk.pixels(0, chunk.plan(0))
        except SampleFault as fault:
            raise self._error(position, fault) from fault.__cause__
        self._warn_once(self._remarks(chunk, [position]))
        return image, targets[0]

    def __iter__(self) -> Iterator[tuple[NDArray[np.uint8], Any]]:
        return (self[index] for index in range(len(self)))

    def subset(self, indices: Any) -> Source:
        """The samples at `indices`, in that order. A boolean mask selects too."""
        return Subset(self, _positions(indices, len(self)))

    def split(self, fraction: float, *, seed: int = 0) -> tuple[Source, Source]:
        """A random `fraction` of the samples, and the rest. Both keep this source's order."""
        count = len(self)
        first = math.floor(validate.real("fraction", fraction, 0, 1) * count + 0.5)
        key = randomness.key(
            validate.integer("seed", seed, 0, randomness.MAX_SEED), randomness.Purpose.SPLIT
        )
        order = randomness.shuffled(key, count, 0, count)
        return Subset(self, np.sort(order[:first])), Subset(self, np.sort(order[first:]))

    def _runs_user_code(self) -> bool:
        return True

    def _decodes_itself(self) -> bool:
        """Whether a subclass has its own `__getitem__`, which a loader must then go through."""
        return type(self).__getitem__ is not Source.__getitem__

    def _locate(self, indices: list[int], seed: int | None = None) -> Located:
        """Where each sample's bytes are, and its target. `seed` is for the user's `read`.

        In place of a target may stand a `Pending`, which `fetch` completes, or a `SampleFault`.
        """
        places, targets = [], []
        for index in indices:
            try:
                place, target = self._call_read(index, seed)
            except SampleFault as fault:
                place, target = NOWHERE, fault
            places.append(place)
            targets.append(target)
        return places, targets

    def _call_read(self, index: int, seed: int | None) -> tuple[ByteRange, Any]:
        what = f"{type(self).__name__}.read"
        sample = user_code.call("read", what, seed, self.read, index)
        try:
            encoded, target = sample
            if math.prod(getattr(encoded, "shape", ())[1:]) > 1:  # pixels, not a file
                raise TypeError
            return in_memory(encoded), OnTurned(target) if type(encoded) is Turned else target
        except (TypeError, ValueError):
            raise SampleFault("read", f"{what} must return (encoded bytes, target)") from None

    def _location(self, index: int) -> SampleLocation:
        return SampleLocation()

    def _names(self, indices: list[int]) -> list[str]:
        return list(map(str, indices))

    def _describe(self) -> str:
        return f"{type(self).__name__}, {len(self)} samples"

    def _fetch(
        self, indices: list[int], limit: int = WHOLE, held: list[ahead.Held] | None = None
    ) -> tuple[Chunk, Sequence[Any]]:
        """`held` is what has been read ahead for these samples."""
        places, targets = self._locate(indices)
        return fetch(
            ahead.put_in(held, targets) if held else places, targets, self._decoding, limit
        )

    def _cite(self, index: int) -> str:
        return location_text(index, self._location(index))

    def _error(self, index: int, fault: SampleFault) -> SampleError:
        return sample_error(index, self._location(index), fault)

    def _warn_once(self, remarks: dict[str, str]) -> None:
        told = self.__dict__.setdefault("_told", set())
        for kind in remarks.keys() - told:
            told.add(kind)
            warn(remarks[kind])

    def _target_remarks(self, chunk: Chunk, indices: list[int]) -> dict[str, str]:
        return {
            topic: f"{self._cite(indices[slot])}: {issue}. Any other "
            "such sample is treated alike; `recfeed check` lists them all."
            for topic, (slot, issue) in chunk.remarks.items()
            if slot not in chunk.faults
        }

    def _remarks(self, chunk: Chunk, indices: list[int]) -> dict[str, str]:
        """What the user should hear about these samples, once for each kind."""
        remarks = self._target_remarks(chunk, indices)
        if chunk.rotation_ignored:
            index = indices[chunk.rotation_ignored[0]]
            remarks["exif"] = (
                f"{self._cite(index)} has an EXIF rotation, which is ignored "
                "here and in any other sample, as in torchvision. Pass exif=True to apply it, or "
                "exif=False to silence this."
            )
        for state in (SeekEntry.stale, SeekEntry.damaged):
            for slot in chunk.slots_with(state)[:1]:
                remarks[state.name] = (
                    f"{self._cite(indices[slot])} has a {state.name} "
                    "entry in its .seek file. It is not used, nor is any other such entry. "
                    "Run `recfeed index` again."
                )
        return remarks

    def _targets(self, indices: list[int]) -> list[Any]:
        places, targets = self._locate(indices)
        if not any(isinstance(target, (Pending, SampleFault)) for target in targets):
            return targets
        chunk, found = fetch(places, targets, self._decoding, HEAD_BYTES)
        targets = list(found)
        self._warn_once(self._target_remarks(chunk, indices))
        for slot in chunk.faults:
            whole, (targets[slot],) = self._fetch([indices[slot]])
            if isinstance(targets[slot], (Pending, SampleFault)):
                raise self._error(indices[slot], whole.faults[0]) from whole.faults[0].__cause__
            self._warn_once(self._target_remarks(whole, [indices[slot]]))
        return targets

    def _targets_array(self) -> NDArray[Any] | None:
        """All targets at once, where that is faster than one by one."""
        return None

    def _sizes(self, indices: list[int]) -> list[tuple[int, int]]:
        heads = Chunk(self._locate(indices)[0], self._decoding, HEAD_BYTES)
        sizes = []
        for slot, index in enumerate(indices):
            try:
                # Whether an image is turned may depend on its annotation.
                if heads.probes[slot][1] and heads.probes[slot][3] == 1:
                    plan = heads.plan(slot)
                else:
                    whole = self._fetch([index])[0]
                    if whole.faults and whole.faults[0].stage != "label":
                        raise whole.faults[0]
                    plan = whole.plan(0)
            except SampleFault as fault:
                raise self._error(index, fault) from fault.__cause__
            sizes.append((plan.height, plan.width))
        return sizes


class Subset(Source):
    def __init__(self, whole: Source, positions: NDArray[np.int64]) -> None:
        self.classes = whole.classes
        self._decoding = whole._decoding
        self._whole = whole
        self._positions = positions

    def __len__(self) -> int:
        return len(self._positions)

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

    def _locate(self, indices: list[int], seed: int | None = None) -> Located:
        return self._whole._locate(self._positions[indices].tolist(), seed)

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


def _class_names(classes: Any) -> list[str]:
    names = validate.names("classes", classes)
    if not names or len(set(names)) < len(names):
        raise ConfigError("classes must name at least one class, and none twice.")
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
