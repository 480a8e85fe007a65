"""Turns a loader's order into batches: its builder, and the workers that run it."""

from __future__ import annotations

import copy
import itertools
import weakref
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from recfeed._core import validate
from recfeed._loader import readahead
from recfeed._loader.config import make_builder, translated_steps
from recfeed._loader.fields import FieldFunctions
from recfeed._loader.order import EpochPosition, Order
from recfeed._loader.output import OutputSpec
from recfeed._loader.partial_batch import BatchResult
from recfeed._loader.prefetch import Prefetcher
from recfeed._loader.running_workers import RunningWorkers
from recfeed._loader.seek_tables import SeekTables
from recfeed._loader.workers.config import WorkerConfig

if TYPE_CHECKING:
    from recfeed._loader.cuda.backend import CudaBackend


class Producer:
    """Its workers start when they are first needed, and stop when it is dropped.

    Args:
        options: the loader's, by name.
        owner: the loader's class. The user's code may name a loader, which is not its data.
    """

    def __init__(
        self, options: Mapping[str, Any], order: Order, tables: SeekTables, owner: type
    ) -> None:
        self._options, self._order, self._tables, self._owner = options, order, tables, owner
        self._parts_checksum: int | None = None  # of the user's objects, when workers got them
        self._make_builder()
        self._set_up_process()

    def __getstate__(self) -> dict[str, Any]:
        """A copy, such as one in a spawned trainer, has workers of its own."""
        return {k: v for k, v in vars(self).items() if k not in ("workers", "read_ahead")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._set_up_process()

    def configure_workers(self) -> None:
        self.workers.close()
        options = self._given("workers", "prefetch", "isolation", "timeout_s")
        self.config = WorkerConfig.checked(self.builder, *options)
        order, schema, depth = self._order, self.builder.schema, self.config.depth
        self.read_ahead = schema and readahead.ReadAhead(
            schema, order.length, depth, order.looks_ahead
        )

    def rebuild(self) -> None:
        """After a change to the seed, the source or the steps."""
        self._make_builder()
        self.configure_workers()

    def follow_changes(self) -> None:
        """Have the pass that starts now see the user's objects as they are now."""
        if self._checksum(translated_steps(self._options["steps"])) != self._steps_checksum:
            self.rebuild()
        if self.builder.runs_user_code and (running := self.workers.running()):
            if self.config.isolation != "thread":
                checksum = self._checksum(self.builder.user_parts())
                if checksum is None or checksum != self._parts_checksum:
                    self.rebuild()
            elif self._order.looks_ahead:  # an unused iterator may have begun this very epoch
                running.at = None

    def hand_over(self) -> None:
        """A new iterator takes over what was made ahead."""
        self.workers.hand_over(keeps_batches=not self._order.looks_ahead)

    def start_at(self, at: EpochPosition) -> None:
        self.hand_over()
        prefetcher = self._positioned(self._running(), at)
        prefetcher.fill(prefetcher.executor.depth)

    def prefetcher_of(self, iterator: object, at: EpochPosition) -> Prefetcher:
        prefetcher = self.workers.of(iterator, self._running())
        return prefetcher if prefetcher.at == at else self._positioned(prefetcher, at)

    def present(self, result: BatchResult) -> Any:
        """The batch as its holder gets it. The result stays as it is, in case of an interrupt."""
        builder = self.builder
        is_presented = self.cuda or callable(builder.collate)
        batch = result.data if is_presented else builder.present(result, builder.output)
        if builder.fields and not callable(builder.collate):
            batch = batch | {key: copy.deepcopy(batch[key]) for key in builder.fields.repeated_keys}
        if self._functions:
            convert = self.cuda.to_device if self.cuda else builder.output.arrays
            batch = self._functions.apply(batch, builder.batch_key(result.request), convert)
        return batch

    def advice_for_ranks(self) -> str | None:
        if not self._order.has_peers:
            return None
        is_dropped = self.builder.on_error == "skip" and not self.builder.pad_to
        return ", or use on_error='replace' or last_batch='pad'" * is_dropped

    def _given(self, *names: str) -> list[Any]:
        return [self._options[name] for name in names]

    def _set_up_process(self) -> None:
        self.workers = RunningWorkers()
        weakref.finalize(self, self.workers.close)
        self.configure_workers()

    def _make_builder(self) -> None:
        source, steps, fields, collate = self._given("source", "steps", "fields", "collate")
        spec = OutputSpec.checked(*self._given("output", "device", "dtype", "layout"))
        self._functions, names = FieldFunctions.split(fields, collate)
        options = self._given("on_error", "max_errors", "pad_to_multiple_of", "max_objects")
        self.builder = make_builder(source, steps, names, spec, self._order, collate, *options)
        self._order.overlays_per_row = self.builder.overlays_per_row
        self.builder.defer = validate.flag("defer", self._options["defer"])
        self.cuda: CudaBackend | None = None
        if spec.cuda:
            from recfeed._loader.cuda import backend

            self.cuda = backend.CudaBackend(self.builder)
        self._steps_checksum = self._checksum(translated_steps(steps))

    def _checksum(self, parts: list[Any]) -> int | None:
        if not parts:
            return 0
        from recfeed._loader import changes  # a loader of built-in parts need not import it

        return changes.checksum(parts, ignored=self._owner)

    def _running(self) -> Prefetcher:
        """Starts the workers if need be."""
        if prefetcher := self.workers.running():
            return prefetcher
        self.workers.close()
        if self.read_ahead:
            self.read_ahead.forget_threads()
        if self.cuda:
            executor, uploader = self.cuda.start(self.config, self._tables)
        else:
            executor, uploader = self.config.start(self.builder, self._tables), None
        prefetcher = self.workers.prefetcher = Prefetcher(executor, self.read_ahead, uploader)
        if self.builder.runs_user_code and self.config.isolation != "thread":
            self._parts_checksum = self._checksum(self.builder.user_parts())
        return prefetcher

    def _may_go_on(self) -> bool:
        """Whether the next epoch's batches can be made before it starts.

        A user's data set may read files that change meanwhile. Processes have a copy of the user's
        steps, and `follow_changes` drops what an outdated copy made.
        """
        if not self.builder.runs_user_code:
            return True
        return self.builder.schema is not None and self.config.isolation != "thread"

    def _positioned(self, prefetcher: Prefetcher, at: EpochPosition) -> Prefetcher:
        """What was built for another position is dropped."""
        if prefetcher.at and at == prefetcher.at.next_epoch():
            prefetcher.pass_end(at)
        if prefetcher.at != at:
            order = self._order
            goes_on = order.looks_ahead and self._may_go_on()
            requests = (
                order.requests_from(*at)
                if goes_on
                else itertools.chain(order.requests(*at), [None])
            )
            prefetcher.restart(requests, goes_on=goes_on, is_repeatable=order.looks_ahead)
            prefetcher.at = at
        return prefetcher
