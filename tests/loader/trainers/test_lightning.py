"""Lightning in one process, with our workers making the batches."""

import os

import psutil
import pytest

import recfeed as rf

torch = pytest.importorskip("torch", reason="needs PyTorch")

from support.torch_datasets import Witness  # noqa: E402

from recfeed.compat.torch import DataLoader  # noqa: E402

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*fork", "ignore::UserWarning", "ignore::FutureWarning"
)


def make(front):
    if front == "drop-in":
        return DataLoader(Witness(), 8, shuffle=True, num_workers=2, on_error="skip")
    return rf.Loader(
        Witness(), batch_size=8, shuffle=True, workers=2, output="torch", isolation="fork"
    )


def fit(loader, epochs, folder, resume=None, **options):
    lightning = pytest.importorskip("lightning", reason="needs Lightning")

    class Line(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(1, 1, bias=False)
            self.seen = []

        def training_step(self, batch, _):
            x, facts = batch
            self.seen.append(facts)
            assert all(psutil.Process(int(pid)).ppid() == os.getpid() for pid in facts[:, 2])
            loss = torch.nn.functional.mse_loss(self.layer(x)[:, 0], facts[:, 0].to(x.dtype))
            self.log("loss", loss, on_epoch=True)
            return loss

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=1)

    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(
        max_epochs=epochs, accelerator="cpu", default_root_dir=folder, **quiet, **options
    )
    model = Line()
    trainer.fit(model, loader, ckpt_path=resume)
    return model, trainer.checkpoint_callback.best_model_path


@pytest.mark.parametrize("precision", ["32-true", "64-true"])
@pytest.mark.parametrize("front", ["drop-in", "loader"])
def test_lightning_fits(front, precision, tmp_path):
    model, _ = fit(make(front), 3, tmp_path, precision=precision)
    facts = torch.cat(model.seen)
    assert facts[:, 1].all()
    epochs = facts[:, 3].view(3, 32).tolist()
    assert all(sorted(epoch) == list(range(32)) for epoch in epochs)
    assert epochs[0] != epochs[1] != epochs[2]
    assert model.layer.weight.item() == pytest.approx(2, abs=0.01)


@pytest.mark.parametrize("steps", [6, 8])
def test_lightning_resumes_the_loader_from_its_checkpoint(tmp_path, steps):
    """In the middle of an epoch, and after its last batch."""
    callbacks = pytest.importorskip("lightning.pytorch.callbacks", reason="needs Lightning")
    saving = [callbacks.ModelCheckpoint(every_n_train_steps=steps)]
    whole, _ = fit(make("loader"), 4, tmp_path / "whole")
    first, checkpoint = fit(make("loader"), 4, tmp_path / "a", max_steps=steps, callbacks=saving)
    second, _ = fit(make("loader"), 4, tmp_path / "b", resume=checkpoint, max_steps=99)
    seen, expected = (
        torch.cat(run)[:, 3].tolist() for run in (first.seen + second.seen, whole.seen)
    )
    assert seen == expected


def orders(model):
    return torch.cat(model.seen)[:, 3].view(-1, 32).tolist()


def test_lightning_gives_the_epoch_to_a_resumed_run(tmp_path):
    whole, _ = fit(make("loader"), 4, tmp_path / "whole")
    _, checkpoint = fit(make("loader"), 2, tmp_path / "a")
    resumed, _ = fit(make("loader"), 4, tmp_path / "b", resume=checkpoint)
    assert orders(resumed) == orders(whole)[2:]


def test_lightning_gives_the_epoch_to_a_reloaded_loader(tmp_path):
    lightning = pytest.importorskip("lightning", reason="needs Lightning")

    class Data(lightning.LightningDataModule):
        def train_dataloader(self):
            return make("loader")

    reloaded, _ = fit(Data(), 3, tmp_path, reload_dataloaders_every_n_epochs=1)
    loader = make("loader")
    assert orders(reloaded) == [torch.cat([f for _, f in loader])[:, 3].tolist() for _ in range(3)]


def test_lightning_overfits_the_same_samples(tmp_path):
    model, _ = fit(make("loader"), 3, tmp_path, overfit_batches=1)
    first, *others = (facts[:, 3].tolist() for facts in model.seen)
    assert others == [first, first]


def test_lightning_validates_tests_and_predicts(tmp_path):
    lightning = pytest.importorskip("lightning", reason="needs Lightning")
    seen = []

    class Judge(lightning.LightningModule):
        def validation_step(self, batch, _):
            seen.extend(batch.indices.tolist())

        test_step = predict_step = validation_step

    quiet = {"logger": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(accelerator="cpu", default_root_dir=tmp_path, **quiet)
    loader = rf.Loader(Witness(), batch_size=12, workers=0, output="torch")
    for run in (trainer.validate, trainer.test, trainer.predict):
        run(Judge(), loader)
    assert seen == list(range(32)) * 3


@pytest.mark.filterwarnings("ignore::recfeed.DataWarning")
def test_the_drop_in_does_not_fall_behind_the_other_ranks():
    class Spoilt(list):
        def __getitem__(self, index):
            return 1 / index

    dataset = Spoilt(range(4))
    sampler = torch.utils.data.DistributedSampler(dataset, 2, 0, shuffle=False)
    with pytest.raises(rf.RecfeedError, match="others waiting.*on_error='replace'"):
        list(DataLoader(dataset, 1, sampler=sampler, on_error="skip"))
    assert len(list(DataLoader(dataset, 1, sampler=sampler, on_error="replace"))) == 2
    assert len(list(DataLoader(dataset, 1, on_error="skip"))) == 3


def test_lightning_can_rebuild_the_drop_in_with_its_own_sampler():
    pytest.importorskip("lightning", reason="needs Lightning")
    from lightning.pytorch.utilities.data import _update_dataloader

    loader = make("drop-in")
    rebuilt = _update_dataloader(loader, torch.utils.data.DistributedSampler(loader.dataset, 2, 0))
    assert (type(rebuilt), rebuilt.on_error, len(list(rebuilt))) == (DataLoader, "skip", 2)


def test_lightning_refuses_epochs_of_unequal_length(tmp_path):
    with pytest.raises(rf.ConfigError, match="'rollover' conflicts with Lightning"):
        fit(make("loader").replace(last_batch="rollover"), 1, tmp_path)
