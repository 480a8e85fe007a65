"""A loader's steps, checked against each other and laid out for the builder."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from recfeed._core.errors import ConfigError
from recfeed._loader.overlays import overlays_before
from recfeed.transforms._batch_sizes import ResizeToBucket
from recfeed.transforms._mask_fill import MaskFill
from recfeed.transforms._mix import Mix
from recfeed.transforms._step import Encoder, ImageSpec, Step, StepSpec, step_spec
from recfeed.transforms._user import Map, PythonStep, UserCodeStep, as_steps
from recfeed.transforms._views import Views

_VIEW_STREAMS = 2**32  # the random streams set aside for each view


def _walk(*steps: Step) -> Iterator[Step]:
    for step in steps:
        yield step
        yield from _walk(*step._members())


def _holds(kind: type, *steps: Step) -> bool:
    return any(isinstance(step, kind) for step in _walk(*steps))


@dataclass(frozen=True)
class Mixing:
    """The steps that work across a batch, and the soft targets that they agree on."""

    steps: Sequence[Step]
    num_classes: int | None
    label_smoothing: float

    @classmethod
    def checked(cls, steps: Sequence[Step], classes: Any) -> Mixing:
        leaves = [step for step in _walk(*steps) if not step._members()]
        if other := next((step for step in leaves if not isinstance(step, Mix)), None):
            raise ConfigError(
                f"{other!r} comes after MixUp or CutMix, or beside one, but those work on the "
                "finished batch. Move them last, on their own."
            )
        counts = {step.num_classes for step in leaves if isinstance(step, Mix)} - {None}
        smoothings = {step.label_smoothing for step in leaves if isinstance(step, Mix)}
        for name, values in (("num_classes", counts), ("label_smoothing", smoothings)):
            if len(values) > 1:
                raise ConfigError(
                    f"MixUp and CutMix have {name} {' and '.join(sorted(map(str, values)))}, but "
                    "a batch has one set of targets. Give all the same."
                )
        count = counts.pop() if counts else None if classes is None else len(classes)
        return cls(steps, count, smoothings.pop())


@dataclass(frozen=True)
class Pipeline:
    steps: Sequence[Step]
    # For each view of a sample, its steps, each with the number of its random stream.
    views: Sequence[Sequence[tuple[int, Step]]]
    has_views: bool
    mixing: Mixing | None
    encoder: Encoder | None = None
    overlays_before: Sequence[int] = ()  # empty unless a step overlays other samples

    @classmethod
    def checked(
        cls,
        given: Any,
        channels: int | None,
        dtype: str,
        classes: Any = None,
        is_stored: bool = False,
    ) -> Pipeline:
        steps = as_steps(() if given is None else given)
        if has_overlays := any(step._overlays for step in _walk(*steps)):
            steps = list(_in_line(steps))
        cut = next((at for at, step in enumerate(steps) if _holds(Mix, step)), len(steps))
        has_views = _holds(Views, *steps)
        if has_views and steps[cut:]:
            raise ConfigError("Views conflicts with MixUp and CutMix. Remove one of them.")
        if has_views and has_overlays:
            raise ConfigError("Views conflicts with Mosaic, MixObjects and CopyPaste. Remove one.")
        if is_stored:
            _require_any_depth(steps)
        views = _views(steps[:cut])
        for view in views:
            image_spec = ImageSpec(channels, is_stored=is_stored)
            for _, step in view:
                step._check(image_spec)
                is_normalized = image_spec.normalized or image_spec.centred
                if dtype == "uint8" and (is_normalized or image_spec.needs_floats):
                    name = "Normalize" if is_normalized else "torchvision's conversion to floats"
                    raise ConfigError(
                        f"{name} conflicts with dtype='uint8', which cannot hold its results. "
                        "Remove it, or use a float dtype."
                    )
            if is_stored:
                _require_room(dtype, image_spec)
        mixing = Mixing.checked(steps[cut:], classes) if steps[cut:] else None
        before = overlays_before(steps[:cut]) if has_overlays else ()
        return cls(steps, views, has_views, mixing, _encoder(steps), before)

    @functools.cached_property
    def runs_user_code(self) -> bool:
        return _holds(PythonStep, *self.steps)

    @property
    def runs_outside_code(self) -> bool:
        return _holds(UserCodeStep, *self.steps)

    @property
    def needs_buckets(self) -> bool:
        return _holds(ResizeToBucket, *self.steps)

    @property
    def maps_targets(self) -> bool:
        return _holds(Map, *self.steps)

    @functools.cached_property
    def fills_masks(self) -> bool:
        """Whether some step has a fill of its own for masks."""
        return _holds(MaskFill, *self.steps)

    @property
    def ends_in_user_code(self) -> bool:
        return any(_holds(PythonStep, view[-1][1]) for view in self.views if view)

    @functools.cached_property
    def specs(self) -> list[StepSpec]:
        """One for each view, if the core can describe every step by itself. Otherwise none."""
        specs = [
            step_spec(
                "view", tuple(stream for stream, _ in view), members=[step for _, step in view]
            )
            for view in self.views
        ]
        return [] if None in specs else list(filter(None, specs))

    def user_parts(self, kind: type[PythonStep] = PythonStep) -> list[Any]:
        steps = (step for step in _walk(*self.steps) if isinstance(step, kind))
        return [part for step in steps for part in step._user_parts()]

    def describe(self) -> list[tuple[str, str]]:
        """A heading and a line for each step, which says where it runs."""
        return [line for step in self.steps for line in _described("step", step)]


def _require_any_depth(steps: list[Step]) -> None:
    if step := next((step for step in _walk(*steps) if not step._takes_stored_values), None):
        raise ConfigError(
            f'{step!r} needs colours of 8 bits, and the source has mode="stored". Remove it. '
            "T.Map runs code of your own on the stored values. To get 8 bits, give the source "
            "another mode, and value_range=(low, high)."
        )


def _require_room(dtype: str, image_spec: ImageSpec) -> None:
    if dtype == "uint8" or not (dtype == "float32" or image_spec.normalized):
        remedy = "" if dtype == "uint8" else ", or end with Normalize"
        raise ConfigError(
            f'dtype={dtype!r} cannot hold the values of mode="stored". Use float32{remedy}.'
        )


def _encoder(steps: list[Step]) -> Encoder | None:
    found = [step for step in _walk(*steps) if isinstance(step, Encoder)]
    if not found:
        return None
    encoder, name = found[0], type(found[0]).__name__
    if _holds(Views, *steps) or _holds(Mix, *steps):
        raise ConfigError(f"{name} conflicts with Views, MixUp and CutMix. Remove one of them.")
    leaves = list(_in_line(steps))
    if len(found) > 1 or not any(step is encoder for step in leaves):
        raise ConfigError(f"{name} must come once, and for every sample. Make it the last step.")
    for step in leaves[leaves.index(encoder) + 1 :]:
        if not step._may_follow_encoder:
            raise ConfigError(
                f"{step!r} comes after {name}, which needs the finished picture. Move {name} last."
            )
    return encoder


def _in_line(steps: Sequence[Step]) -> Iterator[Step]:
    for step in steps:
        yield from _in_line(step._members()) if step._runs_members_in_line else [step]


def _views(steps: list[Step]) -> list[list[tuple[int, Step]]]:
    for at, step in enumerate(steps):
        if isinstance(step, Views):
            return [
                [
                    *enumerate(steps[:at]),
                    *enumerate([*chain, *steps[at + 1 :]], view * _VIEW_STREAMS),
                ]
                for view, chain in enumerate(step.chains, 1)
            ]
    return [list(enumerate(steps))]


def _described(heading: str, step: Step) -> Iterator[tuple[str, str]]:
    if isinstance(step, Views):
        for view, chain in enumerate(step.chains):
            for member in chain:
                yield from _described(f"view {view}", member)
    elif step._is_listed_by_members:
        for member in step._members():
            yield from _described(heading, member)
    elif isinstance(step, PythonStep):
        yield heading, f"user code: {step!r}"
    else:
        yield (
            heading,
            f"{'native, with user code' if _holds(PythonStep, step) else 'native'}: {step!r}",
        )
