import os
import shutil

import torch
import torch.distributed as dist
import transformers

import recfeed as rf
from recfeed.compat.torch import DataLoader
from recfeed.compat.transformers import Trainer
from support import DATA
from support.two_ranks import Numbers, make, refusal

FIELDS = {"pixel_values": "image", "labels": "target"}


class Model(torch.nn.Module):
    """A sample's loss is its label. Training notes each batch's labels and pixels."""

    def __init__(self):
        super().__init__()
        self.weight, self.seen, self.sums = torch.nn.Parameter(torch.ones(())), [], []

    def forward(self, pixel_values, labels):
        if self.training:
            self.seen.append(labels.tolist())
            self.sums.append(pixel_values.sum().item())
        return {"loss": labels.float().mean() + 0 * self.weight, "logits": labels[:, None] * 10.0}


def _trainer(folder="out", train=None, evaluate=None, kind=Trainer, collator=None, **options):
    quiet = {"report_to": [], "disable_tqdm": True, "logging_strategy": "no"}
    options = {"num_train_epochs": 3, "save_strategy": "no", **quiet, **options}
    args = transformers.TrainingArguments(f"../{folder}", use_cpu=True, **options)
    return kind(Model(), args, collator, train, evaluate)


def _shuffled(source=None, **options):
    steps = [rf.transforms.RandomResizedCrop(4)]
    return make(
        source, **{"steps": steps, "shuffle": True, "seed": 42, "fields": FIELDS, **options}
    )


def _fit(trainer, checkpoint=None):
    trainer.train(checkpoint and f"../{checkpoint}")
    dist.barrier()
    return trainer.model.seen, trainer.model.sums


def resumes():
    """An epoch has 4 batches, which make 2 updates. Each update is followed by an evaluation."""

    def trainer(folder, **options):
        options |= {"gradient_accumulation_steps": 3, "eval_strategy": "steps", "eval_steps": 1}
        return _trainer(folder, _shuffled(output="numpy"), make(fields=FIELDS), **options)

    whole = _fit(trainer("loader", save_strategy="steps", save_steps=1))
    rests = [_fit(trainer("out"), f"loader/checkpoint-{update}") for update in range(1, 6)]
    if dist.get_rank() == 0:
        shutil.copy(DATA / "formats/trainer-v2.json", "../loader/checkpoint-1/recfeed_loader.json")
        os.remove("../loader/checkpoint-3/recfeed_loader.json")
    dist.barrier()
    return whole, rests, [_fit(trainer("out"), f"loader/checkpoint-{n}") for n in (1, 3)]


def refuses_other_resumes():
    def resumed(loader):
        return refusal(_trainer(train=loader).train, "../loader/checkpoint-1")

    return resumed(_shuffled()), resumed(_shuffled(rf.open("../a.rec").subset(range(16))))


def resumes_the_drop_in():
    def trainer(folder, **options):
        return _trainer(folder, Numbers(), per_device_train_batch_size=4, **options)

    whole = _fit(trainer("drop-in", save_strategy="steps", save_steps=3, dataloader_num_workers=1))
    stock = _fit(trainer("out", kind=transformers.Trainer, dataloader_num_workers=1))
    rests = [_fit(trainer("out"), f"drop-in/checkpoint-{step}")[0] for step in (3, 6)]
    return whole, stock, rests, isinstance(trainer("out").get_train_dataloader(), DataLoader)


def predicts():
    def result(dataset, **options):
        output = _trainer(**options).predict(dataset)
        return output.predictions[:, 0].tolist(), output.metrics["test_loss"]

    return {
        "keep": result(make(fields=FIELDS)),
        "large batches": result(make(fields=FIELDS, batch_size=11)),
        "pad": result(make(fields=FIELDS, last_batch="pad")),
        "pad, one row": result(make(fields=FIELDS, last_batch="pad", batch_size=1)),
        "drop-in": result(Numbers(), per_device_eval_batch_size=1),
    }


def evaluates_what_it_is_given():
    named = {"all": make(fields=FIELDS), "numbers": Numbers()}
    options = {"dataloader_num_workers": 1, "dataloader_persistent_workers": True}
    trainer = _trainer(evaluate=named, per_device_eval_batch_size=4, **options)
    parts = [torch.utils.data.Subset(Numbers(), range(count)) for count in (8, 16)]
    losses = [trainer.evaluate(part)["eval_loss"] for part in parts]
    return [trainer.evaluate()["eval_all_loss"], *losses]


def refusals():
    def trained(loader=None, **options):
        return refusal(_trainer(train=loader or _shuffled(), **options).train)

    both = _shuffled()
    return {
        "must be a dict": trained(_shuffled(fields=None)),
        "last_batch='pad' conflicts": trained(_shuffled(last_batch="pad")),
        "last_batch='rollover' conflicts": trained(_shuffled(last_batch="rollover")),
        "per_device_train_batch_size=2 conflicts": trained(per_device_train_batch_size=2),
        "auto_find_batch_size=True": trained(auto_find_batch_size=True),
        "dataloader_drop_last=True": trained(dataloader_drop_last=True),
        "data_seed=1": trained(data_seed=1),
        "train_sampling_strategy='sequential'": trained(train_sampling_strategy="sequential"),
        "split_batches=True": trained(accelerator_config={"split_batches": True}),
        "data_collator would never": trained(collator=list),
        "Evaluating train_dataset": trained(both, evaluate=both, eval_strategy="epoch"),
        "in the source's order": refusal(_trainer().predict, _shuffled()),
    }
