"""The examples, run as a user would."""

import re

import numpy as np
import pytest
from support import encode, picture, write_rec
from support.scripts import run_example


@pytest.mark.usefixtures("torch")
def test_unequal_pairs_are_learnt_through_both_loaders():
    losses = re.findall(r"loss (\S+) -> (\S+)", run_example("unequal_pairs.py"))
    assert len(losses) == 2
    assert all(float(last) < float(first) / 10 for first, last in losses)


def test_timm_training_learns_and_resumes_exactly(torch, tmp_path):
    pytest.importorskip("timm", reason="needs timm")
    # One class has upright stripes and the other level ones, which no step of the recipe undoes.
    stripes = np.broadcast_to((np.arange(48) // 3 % 2 * 200)[:, None], (48, 48, 3))
    images = [
        (stripes.swapaxes(0, i % 2) + picture(48, 48, i) // 5).astype(np.uint8) for i in range(120)
    ]
    rec = write_rec(tmp_path / "a.rec", map(encode, images), [i % 2 for i in range(120)])

    def train(checkpoint, *more):
        options = [
            "--model",
            "test_resnet",
            "--epochs",
            8,
            "--size",
            32,
            "--batch-size",
            12,
            "--lr",
            0.005,
        ]
        return run_example(
            "train_timm.py", rec, *options, "--checkpoint", tmp_path / checkpoint, *more
        )

    whole = train("whole.pt")
    assert float(whole.split()[-1]) > 0.9
    train("parts.pt", "--stop-after", 22)
    assert "resumed at step 22" in train("parts.pt")
    first, second = (torch.load(tmp_path / name)["model"] for name in ("whole.pt", "parts.pt"))
    assert all(torch.equal(first[name], second[name]) for name in first)


@pytest.mark.usefixtures("torch")
def test_a_saved_model_is_fine_tuned_from_parquet(tmp_path):
    transformers = pytest.importorskip("transformers", reason="needs transformers")
    pa = pytest.importorskip("pyarrow", reason="needs pyarrow")
    parquet = pytest.importorskip("pyarrow.parquet", reason="needs pyarrow")
    (tmp_path / "data").mkdir()
    for split, seeds in (("train", range(64)), ("test", range(64, 85))):
        # One class is red and the other green.
        images = (picture(24, 24, i) // 3 + np.eye(3, dtype=np.uint8)[i % 2] * 150 for i in seeds)
        columns = {
            "image": [{"bytes": encode(image), "path": None} for image in images],
            "label": [("red", "green")[i % 2] for i in seeds],
        }
        parquet.write_table(pa.table(columns), tmp_path / f"data/{split}-00000-of-00001.parquet")
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1], num_labels=5)
    transformers.ResNetForImageClassification(config).save_pretrained(tmp_path / "tiny")

    options = ["--model", tmp_path / "tiny", "--out", tmp_path / "out", "--size=16", "--lr=0.02"]
    printed = run_example("finetune_from_parquet.py", tmp_path / "data", *options, "--batch-size=4")
    assert float(printed.split()[-1]) > 0.9
    assert transformers.AutoConfig.from_pretrained(tmp_path / "out").label2id == {
        "green": 0,
        "red": 1,
    }
