"""`close()` from another thread or a signal handler, at each point of taking a batch."""

import itertools
import sys
import threading

import pytest
from support import assert_same_batches, jpegs, write_rec

import recfeed as rf
from recfeed import transforms as T
from recfeed._loader.prefetch import __file__ as PREFETCHER
from recfeed._loader.readahead import ReadAhead


def take_and_close(loader, batches, line):
    """Returns the next batch or its error, and whether it took that many lines."""
    lines = itertools.count()

    def trace(frame, event, _):
        if frame.f_code.co_filename != PREFETCHER:
            return None
        if event == "line" and next(lines) == line:
            loader.close()
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        outcome = next(batches)
    except rf.RecfeedError as error:
        outcome = error
    finally:
        sys.settrace(earlier)
    return outcome, next(lines) > line


@pytest.mark.parametrize("reads_ahead", [False, True])
@pytest.mark.parametrize("prefetch", [0, 2])
def test_it_stops_the_workers_and_loses_no_batch(tmp_path, monkeypatch, prefetch, reads_ahead):
    monkeypatch.setattr(ReadAhead, "is_on", reads_ahead)
    source = rf.open(write_rec(tmp_path / "a.rec", jpegs(6)))
    options = {"batch_size": 2, "workers": 1, "prefetch": prefetch}
    with rf.Loader(source, [T.Resize((8, 8))], **options) as loader:
        expected = list(loader)
    before, refusals = set(threading.enumerate()), 0
    for line in itertools.count():
        with rf.Loader(source, [T.Resize((8, 8))], **options) as loader:
            batches = iter(loader)
            outcome, was_closed = take_and_close(loader, batches, line)
            if not was_closed:
                break
            if is_refused := isinstance(outcome, rf.RecfeedError):
                assert "was closed" in str(outcome)
                refusals += 1
            # Until the first refusal it is closed before the call, which then starts workers anew.
            if refusals:
                names = [thread.name for thread in set(threading.enumerate()) - before]
                assert "recfeed-0" not in names, line
            assert_same_batches([*([] if is_refused else [outcome]), *batches], expected)
    assert refusals > line / 2
