"""Accelerate, Trainer and Lightning on two real ranks. support/two_ranks has the jobs."""

import importlib.util
import sys
from itertools import chain

import pytest
from support import jpegs, write_rec
from support.scripts import run_two_ranks

import recfeed as rf

pytest.importorskip("torch", reason="needs PyTorch")

from support.two_ranks import COUNT

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface"),
    pytest.mark.skipif(
        not all(map(importlib.util.find_spec, ["accelerate", "transformers", "lightning"])),
        reason="needs the trainers",
    ),
]
ALL = list(range(COUNT))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    write_rec(folder / "a.rec", jpegs(COUNT, 8, 8), ALL)
    return folder


@pytest.fixture(scope="module")
def job(folder):
    """Gives what the two ranks returned for a job."""
    ranks = run_two_ranks(folder, "from support.two_ranks import main; main()")

    def results(name):
        for rank in ranks:
            if "failure" in rank[name]:
                pytest.fail(rank[name]["failure"])
        return [rank[name] for rank in ranks]

    return results


@pytest.fixture(scope="module")
def epochs(folder):
    """For each rank, the batches of four epochs with no trainer."""
    options = {"batch_size": 4, "shuffle": True, "seed": 42, "workers": 0}
    loaders = [rf.Loader(rf.open(folder / "a.rec"), shard=(r, 2), **options) for r in range(2)]
    return [[[b.indices.tolist() for b in loader] for _ in range(4)] for loader in loaders]


def flat(*lists):
    return list(chain.from_iterable(chain(*lists)))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *((name, ALL) for name in ("keep", "uneven", "pad", "pad, one row", "buckets", "drop-in")),
        *((f"drop-in, {name}", ALL) for name in ("split", "dispatched", "own batches")),
        *((name, ALL[1::2]) for name in ("own sampler", "drop-in, own sampler")),
        ("skip", [i for i in ALL if i not in (2, 25)]),
        ("drop-in, skip", [i for i in ALL if i not in (0, 2, 25)]),
    ],
)
def test_gather_for_metrics_counts_each_sample_once(job, name, expected):
    for rank in job("accelerate.gathers"):
        tensors, objects, *losses = rank[name]
        assert (sorted(tensors) if name == "buckets" else tensors) == expected
        assert objects == tensors
        assert losses in ([], [len(expected)])


def test_results_of_unequal_length_are_gathered_after_the_loop(job):
    assert [sorted(rank) for rank in job("accelerate.gathers_after_the_loop")] == [ALL, ALL]


def test_a_prepared_loader_keeps_its_batches_and_ends_the_accumulation(job, epochs):
    for rank, expected in zip(job("accelerate.trains"), epochs, strict=True):
        assert rank == [expected[:2], [False, False, True, True] * 2, True, 4, 8]


def test_skipping_and_loading_go_on_with_the_very_next_batch(job, epochs):
    for rank, expected in zip(job("accelerate.skips"), epochs, strict=True):
        assert rank == [
            [steps, 4 - steps, expected[1][steps:] + expected[2]]
            for steps in range(5)
            for _ in range(4)
        ]


def test_the_prepared_drop_in_gives_the_batches_of_torchs_loader(job):
    for ours, torchs in chain(*job("accelerate.drop_in_equals_torch")):
        assert len(ours) == 8
        assert ours == torchs


def test_the_drop_in_skips_to_the_very_next_batch_of_a_later_epoch(job):
    for expected, rest, on_error in chain(*job("accelerate.drop_in_skips")):
        assert (rest, on_error) == (expected, "replace")


def test_the_prepared_drop_in_keeps_its_options(job):
    (*_, warnings), (labels, errors, max_errors, _) = job("accelerate.drop_in_options")
    assert (len(labels), errors, max_errors) == (14, [5], 3)
    assert [5] not in labels
    assert "may not be the ones" in warnings[0]


@pytest.mark.parametrize("trainer", ["accelerate", "transformers", "lightning"])
def test_what_would_lose_or_repeat_samples_is_refused(job, trainer):
    for rank in job(f"{trainer}.refusals"):
        assert {words: message for words, message in rank.items() if words not in message} == {}


def test_trainer_resumes_a_loader_with_the_same_pixels(job, epochs):
    for (whole, rests, others), expected in zip(job("transformers.resumes"), epochs, strict=True):
        assert whole[0] == flat(expected[:3])
        assert rests == [[part[done:] for part in whole] for done in (3, 4, 7, 8, 11)]
        assert others == [rests[0], rests[2]]  # from a stored state, and from none


def test_trainer_refuses_to_resume_other_batches(job):
    for other_steps, other_data in job("transformers.refuses_other_resumes"):
        assert "2 updates in an epoch, and now there are 4" in other_steps
        assert "saved with length 27" in other_data


def test_trainer_on_the_drop_in_equals_the_stock_one_and_resumes(job):
    for whole, stock, rests, is_ours in job("transformers.resumes_the_drop_in"):
        assert is_ours
        assert whole == stock
        assert rests == [whole[0][3:], whole[0][6:]]


def test_predict_gives_each_sample_once_and_in_order(job):
    for rank in job("transformers.predicts"):
        expected = [[10 * i for i in ALL], pytest.approx(13)]
        assert rank == dict.fromkeys(rank, expected)


def test_evaluate_takes_the_data_that_it_is_given(job):
    assert job("transformers.evaluates_what_it_is_given") == [pytest.approx([13, 3.5, 7.5])] * 2


def test_lightning_needs_no_option(job, epochs):
    ranks = job("lightning.fits")
    for seen, expected in zip(ranks, epochs, strict=True):
        assert [seen[f"train {epoch}"] for epoch in range(4)] == expected
    for number, count in enumerate((COUNT, 10)):
        for key in (f"val {number} {epoch}" for epoch in range(4)):
            assert sorted(flat(ranks[0][key], ranks[1][key])) == ALL[:count]


@pytest.mark.parametrize("run", range(3))
def test_lightning_finishes_a_resumed_epoch_in_steps_of_any_size(job, run):
    (whole_0, rests_0), (whole_1, rests_1) = job("lightning.resumes")
    done = flat(whole_0["train 1"][:3], whole_1["train 1"][:3])
    first, second = rests_0[run], rests_1[run]
    assert sorted(done + flat(first["train 1"], second["train 1"])) == ALL
    for key in ("val 0 1", "train 2"):
        assert sorted(flat(first[key], second[key])) == ALL


def test_lightning_divides_and_reshuffles_the_drop_in(job):
    first, second = job("lightning.fits_the_drop_in")
    assert first["train 0"] != first["train 1"]
    for key in ("train 0", "train 1"):
        assert set(flat(first[key], second[key])) == set(ALL) - {5}


def test_lightning_predicts_each_sample_once(job):
    for first, second in zip(*job("lightning.predicts"), strict=True):
        assert sorted(flat(first, second)) == ALL
