"""A worker's death makes a sample bad only if that sample is the cause."""

import os
import signal

import pytest
from support import datasets
from support.datasets import Numbers

import recfeed as rf

pytestmark = pytest.mark.filterwarnings("ignore:.*fork", "ignore::recfeed.DataWarning")


def skipping(source, batch_size=2, **options):
    return rf.Loader(
        source, batch_size=batch_size, workers=1, isolation="fork", on_error="skip", **options
    )


def outcome(loader, batches=None):
    with loader:
        delivered = [index for batch in batches or loader for index in batch.indices.tolist()]
    return delivered, sorted(error.index for error in loader.errors)


def at_first(times, number, folder):
    """Sends its process that signal, in the first so many calls of all processes."""

    def accident():
        if (count := len(list(folder.iterdir()))) < times:
            (folder / str(count)).touch()
            os.kill(os.getpid(), number)

    return accident


class WarmingUp(Numbers):
    is_warm = False

    def __getitem__(self, index):
        if not self.is_warm:
            self.accident()
            self.is_warm = True
        return super().__getitem__(index)


@pytest.mark.parametrize(("number", "times"), [(signal.SIGSTOP, 1), (signal.SIGKILL, 2)])
@pytest.mark.parametrize("index", [0, 4, 5])
@pytest.mark.usefixtures("blocked_clock")
def test_one_stall_or_two_kills_at_a_sample_cost_nothing(index, number, times, tmp_path):
    source = Numbers(8, bad={index}, accident=at_first(times, number, tmp_path))
    assert outcome(skipping(source, timeout_s=0.3)) == (list(range(8)), [])
    assert len(list(tmp_path.iterdir())) == times


@pytest.mark.parametrize("batch_size", [1, 2, 8])
def test_kills_during_the_warm_up_cost_nothing(batch_size, tmp_path):
    source = WarmingUp(8, accident=at_first(4, signal.SIGKILL, tmp_path))
    assert outcome(skipping(source, batch_size)) == (list(range(8)), [])


@pytest.mark.parametrize("batch_size", [1, 4])
@pytest.mark.usefixtures("blocked_clock")
def test_a_warm_up_that_stalls_is_raised_and_can_be_outlived(batch_size, tmp_path):
    source = WarmingUp(4, accident=at_first(3, signal.SIGSTOP, tmp_path))
    batches = iter(loader := skipping(source, batch_size, timeout_s=0.3))
    with pytest.raises(rf.RecfeedError, match="first sample.*timeout_s"):
        next(batches)
    assert outcome(loader, batches) == ([0, 1, 2, 3], [])


@pytest.mark.parametrize("bad", [[0], [0, 1], [0, 2], [0, 3, 5, 7], [4, 6]])
@pytest.mark.parametrize("number", [signal.SIGKILL, None])
def test_a_bad_sample_is_found_even_if_it_is_a_workers_first(bad, number):
    accident = (lambda: os.kill(os.getpid(), number)) if number else datasets.exit_at_once
    good = [index for index in range(8) if index not in bad]
    assert outcome(skipping(Numbers(8, bad=bad, accident=accident))) == (good, bad)


def test_kills_between_samples_are_raised_and_lose_no_batch(tmp_path):
    accident = at_first(3, signal.SIGKILL, tmp_path)
    with skipping(Numbers(4), collate=lambda samples: accident() or samples[0][1]) as loader:
        batches = iter(loader)
        with pytest.raises(rf.RecfeedError, match="SIGKILL.*No sample is at fault"):
            next(batches)
        assert list(batches) == [0, 2]


@pytest.mark.parametrize("options", [{}, {"isolation": "thread"}, {"workers": 0}])
@pytest.mark.parametrize("timeout_s", [5, 120])
def test_a_time_limit_is_refused_where_nothing_can_be_stopped(options, timeout_s):
    with pytest.raises(rf.ConfigError, match="timeout_s.*isolation='process'"):
        rf.Loader(rf.Images([b"unread"]), batch_size=1, timeout_s=timeout_s, **options)
