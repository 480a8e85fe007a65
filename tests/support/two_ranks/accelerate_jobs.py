import itertools
import shutil
import warnings

import torch
from accelerate import Accelerator, DataLoaderConfiguration, skip_first_batches
from torch.utils import data

import recfeed as rf
from recfeed.compat.torch import DataLoader
from support import DATA
from support.two_ranks import COUNT, Numbers, make, refusal

FIELDS = {"labels": "target", "name": "name"}


def _accelerator(accumulation=1, **options):
    config = DataLoaderConfiguration(**options)
    return Accelerator(cpu=True, dataloader_config=config, gradient_accumulation_steps=accumulation)


def _labels(batches):
    return [batch["labels"].tolist() for batch in batches]


def _gathered(loader, **options):
    """The labels, as tensors and as objects, and the number of losses."""
    accelerator, tensors, objects, losses = _accelerator(**options), [], [], 0
    for batch in accelerator.prepare(loader):
        tensors += accelerator.gather_for_metrics((batch["labels"], batch["labels"]))[1].tolist()
        objects += accelerator.gather_for_metrics(batch["labels"].tolist())
        losses += len(accelerator.gather_for_metrics(torch.ones(()).repeat(loader.batch_size or 0)))
    return tensors, objects, losses if loader.batch_size else len(tensors)


def gathers():
    _accelerator()  # from here on, a loader without shuffle needs no `shard`
    sizes = [(8, 8 + index % 3) for index in range(COUNT)]
    buckets = rf.samplers.SizeBuckets(sizes, 4)
    odd, batches = range(1, COUNT, 2), [range(5), range(5, 20), range(20, COUNT)]
    return {
        "keep": _gathered(make(fields=FIELDS)),
        "uneven": _gathered(make(fields=FIELDS), even_batches=False),
        "pad": _gathered(make(fields=FIELDS, last_batch="pad")),
        "pad, one row": _gathered(make(fields=FIELDS, last_batch="pad", batch_size=1)),
        "buckets": _gathered(make(fields=FIELDS, sampler=buckets, batch_size=None)),
        "own sampler": _gathered(make(fields=FIELDS, sampler=odd, shard=True)),
        "skip": _gathered(make(Numbers({2, 25}), last_batch="pad", on_error="skip", workers=0)),
        "drop-in": _gathered(DataLoader(Numbers(), 4, num_workers=1)),
        "drop-in, split": _gathered(DataLoader(Numbers(), 4), split_batches=True)[:2],
        "drop-in, dispatched": _gathered(DataLoader(Numbers(), 4), dispatch_batches=True)[:2],
        "drop-in, own sampler": _gathered(DataLoader(Numbers(), 4, sampler=odd)),
        "drop-in, own batches": _gathered(DataLoader(Numbers(), batch_sampler=batches)),
        "drop-in, skip": _gathered(DataLoader(Numbers({0, 2, 25}), 4, on_error="skip"))[:2],
    }


def gathers_after_the_loop():
    accelerator = _accelerator()
    labels = torch.cat([batch.targets for batch in accelerator.prepare(make())])
    return accelerator.gather_for_metrics(labels).tolist()


def trains():
    accelerator, loader = _accelerator(3), make(shuffle=True, seed=42, fields=FIELDS)
    model = torch.nn.Linear(1, 1)
    optimizer = torch.optim.SGD(model.parameters(), 0.001)
    model, optimizer, prepared = accelerator.prepare(model, optimizer, loader)
    epochs, syncs = [[], []], []
    for epoch in epochs:
        for batch in prepared:
            with accelerator.accumulate(model):
                accelerator.backward(model(batch["labels"][:, None].float()).mean())
                optimizer.step()
            epoch.append(batch["labels"].tolist())
            syncs.append(accelerator.sync_gradients)
    is_kept = isinstance(prepared, rf.Loader) and accelerator.prepare(prepared) is prepared
    return epochs, syncs, is_kept, len(prepared), loader.stats()["batches"]


def _started(**options):
    accelerator = _accelerator(**options)
    return accelerator, accelerator.prepare(make(shuffle=True, seed=42, fields=FIELDS))


def skips():
    """The rest of epoch 1 and all of epoch 2, after each number of batches and in each way."""
    results = []
    for steps in range(5):
        accelerator, first = _started()
        list(first)
        for _ in itertools.islice(first, steps):
            accelerator.wait_for_everyone()
        accelerator.save_state(f"../saved-{steps}")
        accelerator.wait_for_everyone()
        _, told = _started()
        told.set_epoch(1)
        for loader in (first, told):
            rest = skip_first_batches(loader, steps)
            results.append([steps, len(rest), _labels(rest) + _labels(loader)])
        assert told.stats()["batches"] == 8 - steps  # no skipped batch was read
        for is_stateful in (False, True):
            accelerator, loader = _started(use_stateful_dataloader=is_stateful)
            accelerator.load_state(f"../saved-{steps}")
            rest = loader if is_stateful else accelerator.skip_first_batches(loader, steps % 4)
            labels = _labels(rest)
            results.append([steps, 4 - steps, labels + (_labels(loader) if steps < 4 else [])])
    return results


def drop_in_equals_torch():
    def epochs(kind, **options):
        torch.manual_seed(0)
        loader = _accelerator(**options).prepare(kind(Numbers(), 4, shuffle=True, num_workers=1))
        return [[b["labels"].tolist(), b["pixel_values"].sum().item()] for b in [*loader, *loader]]

    ways = ({}, {"use_seedable_sampler": True})
    return [[epochs(kind, **way) for kind in (DataLoader, data.DataLoader)] for way in ways]


def drop_in_skips():
    """What follows 2 batches of epoch 1: in the first run, and in one that loads its state."""

    def started(seed, **options):
        torch.manual_seed(seed)
        accelerator = _accelerator(data_seed=7, **options)
        loader = DataLoader(Numbers(), 4, shuffle=True, on_error="replace")
        return accelerator, accelerator.prepare(loader)

    results = []
    for way in ("even_batches", "use_seedable_sampler", "dispatch_batches", "split_batches"):
        (accelerator, loader), whole = started(0, **{way: True}), []
        list(loader)
        for batch in loader:
            whole.append(accelerator.gather_for_metrics(batch["labels"]).tolist())
            if len(whole) == 2:
                accelerator.save_state(f"../{way}")
        if way == "even_batches" and accelerator.is_main_process:  # as a release wrote it
            shutil.copy(DATA / "formats/drop-in-order-v1.bin", f"../{way}/dl_state_dict_1.bin")
        accelerator.wait_for_everyone()
        accelerator, loader = started(1, **{way: True})
        accelerator.load_state(f"../{way}")
        rest = skip_first_batches(loader, 2)
        labels = [accelerator.gather_for_metrics(batch["labels"]).tolist() for batch in rest]
        results.append([whole[2:], labels, rest.on_error])
    return results


def drop_in_options():
    loader = DataLoader(Numbers({5}), 1, on_error="replace")
    labels = _labels(_accelerator().prepare(loader))
    with warnings.catch_warnings(record=True) as caught:
        rest = skip_first_batches(DataLoader(Numbers(), 4, shuffle=True, max_errors=3), 1)
    return (
        labels,
        [error.index for error in loader.errors],
        rest.max_errors,
        [str(w.message) for w in caught],
    )


def refusals():
    def prepared(loader, **options):
        return refusal(lambda: _accelerator(**options).prepare(loader))

    divided = data.DistributedSampler(Numbers())
    skipping = DataLoader(Numbers({0, 1}), 1, on_error="skip")
    return {
        "split_batches=True conflicts": prepared(make(), split_batches=True),
        "dispatch_batches=True conflicts": prepared(make(), dispatch_batches=True),
        "cannot divide an rf.Loader's range": prepared(make(sampler=range(9))),
        "Remove the DistributedSampler": prepared(DataLoader(Numbers(), sampler=divided)),
        "'skip' conflicts with dispatch_batches": prepared(skipping, dispatch_batches=True),
        "others waiting": refusal(list, _accelerator().prepare(skipping)),
        "does not guess": refusal(list, make()),
    }
