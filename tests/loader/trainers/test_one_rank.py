"""Accelerate and transformers' Trainer in one process."""

import pytest
from support.doc_examples import copy_demo
from support.tables import shade
from test_docstrings import run_examples

import recfeed as rf

accelerate = pytest.importorskip("accelerate", reason="needs accelerate")


@pytest.mark.filterwarnings("ignore::recfeed.DataWarning")
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("bad", [[4], [2, 3, 4], [2, 3], []], ids=str)
def test_the_last_batch_that_skip_leaves_ends_the_epoch(bad, workers):
    source = rf.Images([b"bad" if row in bad else shade(row) for row in range(5)], range(5))
    accelerator = accelerate.Accelerator(cpu=True)
    with rf.Loader(source, batch_size=2, on_error="skip", workers=workers) as loader:
        prepared = accelerator.prepare(loader)
        for epoch in range(2):
            assert loader.epoch == epoch
            rows, ends = [], []
            for _, labels in prepared:
                rows += labels.tolist()
                ends.append(accelerator.gradient_state.end_of_dataloader)
            assert rows == [row for row in range(5) if row not in bad]
            assert ends == [False] * (len(ends) - 1) + [True]


def test_the_example_of_the_trainers_docstring_runs(tmp_path, tmp_path_factory, monkeypatch):
    pytest.importorskip("transformers", reason="needs transformers")
    from recfeed.compat.transformers import Trainer

    copy_demo(tmp_path, tmp_path_factory)
    monkeypatch.chdir(tmp_path)
    run_examples(Trainer)


def test_the_trainer_names_a_source_or_fields_that_its_model_cannot_take(tmp_path):
    transformers = pytest.importorskip("transformers", reason="needs transformers")
    from recfeed.compat.transformers import Trainer

    source = rf.Images([shade(row) for row in range(4)], [0, 1, 0, 1])
    config = transformers.ResNetConfig(hidden_sizes=[8], depths=[1], num_labels=2)
    arguments = transformers.TrainingArguments(tmp_path, max_steps=1)
    misnamed = rf.Loader(source, batch_size=2, shuffle=True, fields=["image", "target"], workers=0)
    for data, words in (source, "was given a source"), (misnamed, "takes 'pixel_values'"):
        model = transformers.ResNetForImageClassification(config)
        with pytest.raises(rf.ConfigError, match=words):
            Trainer(model, arguments, train_dataset=data).train()
