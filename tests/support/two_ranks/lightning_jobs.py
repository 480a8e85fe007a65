import lightning
import torch
import torch.distributed as dist
from lightning.pytorch.callbacks import ModelCheckpoint

import recfeed as rf
from recfeed.compat.torch import DataLoader
from support.two_ranks import Numbers, make, refusal


def _shuffled(**options):
    return make(shuffle=True, seed=42 + dist.get_rank(), fields={"labels": "target"}, **options)


class Model(lightning.LightningModule):
    def __init__(self, loader=_shuffled, peeks=False):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.ones(())), {}
        self._loader, self._peeks = loader, peeks

    def train_dataloader(self):
        return self._loader()

    def val_dataloader(self):
        source = rf.open("../a.rec")
        return [make(part, shard=True) for part in (source, source.subset(range(10)))]

    def on_train_epoch_start(self):
        if self._peeks and dist.get_rank() == 0:
            next(iter(self.train_dataloader()))

    def training_step(self, batch, _):
        self.seen.setdefault(f"train {self.current_epoch}", []).append(batch["labels"].tolist())
        return self.weight * batch["labels"].sum()

    def validation_step(self, batch, _, dataloader_idx):
        if not self.trainer.sanity_checking:
            key = f"val {dataloader_idx} {self.current_epoch}"
            self.seen.setdefault(key, []).append(batch.targets.tolist())

    def predict_step(self, batch, _):
        return batch["labels"].tolist()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def _trainer(**options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    options = {"enable_checkpointing": "callbacks" in options, **quiet, **options}
    return lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp", **options)


def _fit(model, epochs, resume=None, **options):
    trainer = _trainer(max_epochs=epochs, **options)
    trainer.fit(model, ckpt_path=resume)
    trainer.save_checkpoint("../saved.ckpt")
    return model.seen


def fits():
    first = _fit(Model(peeks=True), 2)
    return first | _fit(Model(peeks=True), 4, "../saved.ckpt", reload_dataloaders_every_n_epochs=1)


def resumes():
    """After 3 batches of 2 in epoch 1. A larger batch stands for more devices."""
    saving = ModelCheckpoint("../steps", "{step}", every_n_train_steps=10, save_top_k=-1)
    whole = _fit(Model(lambda: _shuffled(batch_size=2)), 2, callbacks=[saving])
    models = [Model(lambda size=size: _shuffled(batch_size=size)) for size in (2, 4, 3)]
    return whole, [_fit(model, 3, "../steps/step=10.ckpt") for model in models]


def fits_the_drop_in():
    loader = DataLoader(Numbers({5}), 4, shuffle=True, on_error="skip")
    return _fit(Model(lambda: loader), 2, accumulate_grad_batches=3)


def predicts():
    loaders = make(fields={"labels": "target"}, shard=True), DataLoader(Numbers(), 4)
    return [_trainer().predict(Model(), loader) for loader in loaders]


def refusals():
    model = Model(lambda: make(sampler=range(9)))
    return {"Lightning cannot divide": refusal(_fit, model, 1)}
