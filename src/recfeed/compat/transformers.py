"""transformers' `Trainer` on recfeed's loaders."""

from __future__ import annotations

import contextlib
import inspect
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from recfeed._core import trees
from recfeed._core.errors import ConfigError, warn
from recfeed._loader.loader import Loader
from recfeed._loader.trainers import drop_in
from recfeed._loader.trainers.prepared import PreparedLoader, real_rows
from recfeed._sources.base import Source
from recfeed.compat.torch import DataLoader

__all__ = ["Trainer"]

_STATE_FILE = "recfeed_loader.json"
_FIELDS = {"pixel_values": "image", "labels": "target"}
_DEFAULT_BATCH_SIZE = transformers.TrainingArguments.per_device_train_batch_size


class _ModelInputs(PreparedLoader):
    """Its batches are dicts of tensors, with no padding to count in a model's loss."""

    def _delivered(self, batch: Any) -> Any:
        if not isinstance(batch, Mapping):
            raise ConfigError(
                "Trainer passes a batch to the model by keywords, so the batch must be a dict. "
                f"Give the loader fields={_FIELDS}."
            )
        # A batch of only padding stays whole, and its results are dropped when they are gathered.
        if self.valid.any() and not self.valid.all():
            batch = real_rows(batch, self.valid, None, is_objects=True)
            self.valid = self.valid[self.valid]
        return super()._delivered(trees.map_leaves(_as_tensor, batch))


def _as_tensor(leaf: Any) -> Any:
    return torch.from_numpy(leaf) if isinstance(leaf, np.ndarray) else leaf


class Trainer(transformers.Trainer):  # type: ignore[misc]
    """transformers' `Trainer`, with the same arguments, on recfeed's loaders.

    It loads your data sets with the drop-in `DataLoader`. `train_dataset`, `eval_dataset` and the
    data of `evaluate` and `predict` may also be an `rf.Loader`, whose batches must be dicts of the
    model's arguments. Their arrays become tensors, and each rank takes its own share. Evaluation
    counts each sample once, and `predict` gives the rows in the source's order.

    An `rf.Loader` keeps its own options, so the trainer's `seed` and `dataloader_` settings do not
    apply to it. These settings are refused if they conflict with the loader:

    | Setting | Set this on the loader |
    |---|---|
    | `per_device_train_batch_size`, `per_device_eval_batch_size` | `batch_size` |
    | `auto_find_batch_size` | `batch_size` |
    | `train_sampling_strategy` | `shuffle` or `sampler`. A training loader with neither warns |
    | `data_seed` | `seed` |
    | `dataloader_drop_last` | `last_batch="discard"` |
    | `data_collator` | `fields` or `collate` |

    Training refuses `last_batch="pad"` and "rollover", and `predict` refuses a loader that shuffles
    or leaves samples out. To evaluate on the training data during training, make a second loader.

    A checkpoint holds an `rf.Loader`'s state, in `recfeed_loader.json`. A resumed run reads no
    earlier sample, and gets the pixels that the first run would have had. Resuming is refused if
    the seed, the number of samples or the number of updates in an epoch has changed, unless you
    pass `ignore_data_skip=True`. The drop-in resumes with the next samples but, like torch's
    loader, with other random draws.

    Example:
        >>> import transformers
        >>> from recfeed.compat.transformers import Trainer
        >>> fields = {"pixel_values": "image", "labels": "target"}
        >>> loader = rf.Loader(source, steps, batch_size=16, shuffle=True, fields=fields)
        >>> config = transformers.ResNetConfig(hidden_sizes=[8], depths=[1], num_labels=4)
        >>> model = transformers.ResNetForImageClassification(config)
        >>> arguments = transformers.TrainingArguments("out", num_train_epochs=1)
        >>> result = Trainer(model, arguments, train_dataset=loader).train()  # doctest: +ELLIPSIS
        {'train_runtime': ...}
    """

    _train_batch_size: int
    _evaluated: _ModelInputs | None = None

    def get_train_dataloader(self) -> Any:
        if not isinstance(loader := self.train_dataset, Loader):
            return super().get_train_dataloader()
        _check_training(loader, self.args)
        self._train_batch_size = loader.batch_size or self._train_batch_size
        return self._inputs_of(loader, "per_device_train_batch_size")

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        if eval_dataset is None or eval_dataset is self.eval_dataset or type(eval_dataset) is str:
            return super().get_eval_dataloader(eval_dataset)
        # With persistent workers, transformers would answer with the first data set that it had.
        size, sampler = self.args.eval_batch_size, self._get_eval_sampler
        return self._get_dataloader(eval_dataset, "Evaluation", size, sampler)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if isinstance(test_dataset, Loader):
            order = test_dataset._order
            if order.shuffle or order.last_batch in ("discard", "rollover"):
                raise ConfigError(
                    "predict returns a row for each sample, in the source's order. Make its "
                    "loader without shuffle, and with last_batch='keep' or 'pad'."
                )
        return super().get_test_dataloader(test_dataset)

    def train(self, *args: Any, **options: Any) -> Any:
        size = self.train_dataset.batch_size if isinstance(self.train_dataset, Loader) else None
        if size is not None:
            _check_batch_size(self.args, "per_device_train_batch_size", size)
        with self._batch_size("per_device_train_batch_size", size):
            return super().train(*args, **options)

    def evaluation_loop(self, dataloader: Any, *args: Any, **options: Any) -> Any:
        """The loop repeats a batch's loss for each row that it expects. It is told to expect one
        row, and `prediction_step` repeats the loss for the rows that there are."""
        self._evaluated = dataloader if isinstance(dataloader, _ModelInputs) else None
        try:
            with self._batch_size("per_device_eval_batch_size", 1 if self._evaluated else None):
                return super().evaluation_loop(dataloader, *args, **options)
        finally:
            self._evaluated = None

    def compute_loss(self, model: Any, inputs: Any, *args: Any, **options: Any) -> Any:
        # transformers' own models take any keyword, and fail much later for want of their input.
        own = self.model
        if isinstance(own, transformers.PreTrainedModel) and own.main_input_name not in inputs:
            known = inspect.signature(own.forward).parameters
            if own.main_input_name in known and known.keys().isdisjoint(inputs):
                raise ConfigError(
                    f"The model takes {own.main_input_name!r}, but the batch has only "
                    f"{list(inputs)}. Give an rf.Loader fields={_FIELDS}."
                )
        return super().compute_loss(model, inputs, *args, **options)

    def prediction_step(self, *args: Any, **options: Any) -> Any:
        loss, logits, labels = super().prediction_step(*args, **options)
        if self._evaluated is not None and loss is not None:
            loss = loss.repeat(len(self._evaluated.valid))
        return loss, logits, labels

    @contextlib.contextmanager
    def _batch_size(self, name: str, size: int | None) -> Iterator[None]:
        given = getattr(self.args, name)
        setattr(self.args, name, size or given)
        try:
            yield
        finally:
            if size is not None:
                setattr(self.args, name, given)

    def _get_dataloader(self, dataset: Any, *args: Any, **options: Any) -> Any:
        if isinstance(dataset, Source) and _is_default(self.data_collator):
            raise ConfigError(
                "Trainer needs a loader, and was given a source. Pass rf.Loader(source, steps, "
                f"batch_size=..., fields={_FIELDS})."
            )
        if not isinstance(dataset, Loader):
            made = super()._get_dataloader(dataset, *args, **options)
            return drop_in.restored(made, DataLoader((), batch_size=None))
        if self.is_in_train and dataset is self.train_dataset:
            raise ConfigError(
                "Evaluating train_dataset itself would move its place in the epoch. Make a second "
                "rf.Loader on the same source."
            )
        return self._inputs_of(dataset, "per_device_eval_batch_size")

    def _inputs_of(self, loader: Loader, batch_size_name: str) -> _ModelInputs:
        _check_batch_size(self.args, batch_size_name, loader.batch_size)
        self._check_collator()
        prepared = self.accelerator.prepare_data_loader(loader)
        return _ModelInputs(prepared.loader, prepared.device, prepared.non_blocking)

    def _check_collator(self) -> None:
        named = self.eval_dataset if isinstance(self.eval_dataset, dict) else {}
        datasets = [self.train_dataset, *(named.values() or [self.eval_dataset])]
        has_other = any(each is not None and not isinstance(each, Loader) for each in datasets)
        if not has_other and not _is_default(self.data_collator):
            raise ConfigError(
                "data_collator would never be called, since an rf.Loader makes its own batches. "
                "Remove it, or pass it to the loader as collate."
            )

    def _save_rng_state(self, output_dir: str) -> None:
        super()._save_rng_state(output_dir)
        if isinstance(self.train_dataset, Loader) and self.args.should_save:
            state = {**self.train_dataset._next_state(), "updates": self._updates}
            Path(output_dir, _STATE_FILE).write_text(json.dumps(state))

    def _init_training_state(
        self, max_steps: int, updates: int, epochs: int, checkpoint: str | None, trial: Any
    ) -> tuple[int, int]:
        """The epoch to start with, and the batches of it that are done."""
        epoch, done = super()._init_training_state(max_steps, updates, epochs, checkpoint, trial)
        loader, self._updates, self._is_restored = self.train_dataset, updates, False
        if not isinstance(loader, Loader):
            return epoch, done
        loader._cursor.is_resuming = False  # an earlier run may have left it so
        if checkpoint is None or self.args.ignore_data_skip:
            return epoch, done
        # A count of the steps would not notice another seed, or a batch that was skipped whole.
        if not (path := Path(checkpoint, _STATE_FILE)).exists():
            return epoch, done
        state = json.loads(path.read_text())
        if state.get("updates") != updates:
            raise ConfigError(
                f"{checkpoint} was saved with {state.get('updates')} updates in an epoch, and now "
                f"there are {updates}, so Trainer would lose or repeat samples. Use the batch "
                "size, ranks and accumulation as before, or pass ignore_data_skip=True."
            )
        loader.load_state_dict(state)
        self._is_restored = True
        if (left := loader._steps_left()) is not None:
            done = max(len(loader) - left, 0)
        return loader.epoch, done - done % self.args.gradient_accumulation_steps

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        if self._is_restored:
            return dataloader
        return super().get_resumed_dataloader(dataloader, num_batches)


def _is_default(collator: Any) -> bool:
    defaults = (transformers.DefaultDataCollator, transformers.DataCollatorWithPadding)
    return collator is transformers.default_data_collator or isinstance(collator, defaults)


def _check_batch_size(args: Any, name: str, size: int | None) -> None:
    if (given := getattr(args, name)) not in (_DEFAULT_BATCH_SIZE, size):
        raise ConfigError(
            f"{name}={given} conflicts with the loader's batch_size={size}. Leave {name} out."
        )


def _check_training(loader: Loader, args: Any) -> None:
    order, strategy = loader._order, args.train_sampling_strategy
    if order.last_batch in ("pad", "rollover"):
        raise ConfigError(
            f"last_batch={order.last_batch!r} conflicts with training under Trainer, which needs "
            "equally long epochs and has no mask for padding. Use last_batch='keep' or 'discard', "
            "and on several ranks on_error='replace' in place of 'skip'."
        )
    is_sequential = not order.shuffle and order.sampler is None
    honours_strategy = strategy == "random" or (strategy == "sequential" and is_sequential)
    for name, is_refused, instead in [
        ("auto_find_batch_size", args.auto_find_batch_size, "batch_size"),
        (
            "dataloader_drop_last",
            args.dataloader_drop_last and order.last_batch == "keep",
            "last_batch",
        ),
        ("data_seed", args.data_seed not in (None, loader._given["seed"]), "seed"),
        ("train_sampling_strategy", not honours_strategy, "shuffle or sampler"),
    ]:
        if is_refused:
            raise ConfigError(
                f"{name}={getattr(args, name)!r} does not apply to an rf.Loader. Leave it out, and "
                f"set the loader's {instead}."
            )
    if is_sequential and strategy == "random":
        warn(
            "Trainer does not shuffle an rf.Loader. Give the loader shuffle=True, or pass "
            "train_sampling_strategy='sequential' to train in the source's order.",
            UserWarning,
        )
