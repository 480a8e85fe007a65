"""Faults of the machine, of a whole file or of a signal. None makes a sample bad, or loses one."""

import contextlib
import errno
import os
import signal
import sys

import pytest
from PIL import ImageFile
from support import datasets, encode, jpegs, picture, write_rec
from support.datasets import Numbers
from support.scripts import run_script
from support.tar_shards import write_tar

import recfeed as rf

IMAGES = jpegs(24)
PLACES = [
    {"workers": 0},
    {"workers": 1, "isolation": "thread"},
    {"workers": 1, "isolation": "fork"},
]
pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


def indices(batches):
    return [index for batch in batches for index in batch.indices.tolist()]


def wrapped():
    error = ValueError("the image cannot be opened")
    error.__cause__ = OSError(errno.ENOMEM, "")
    return error


@pytest.mark.parametrize("options", PLACES)
@pytest.mark.parametrize(
    "error",
    [
        OSError(errno.EMFILE, "Too many open files"),
        MemoryError(),
        RuntimeError("DefaultCPUAllocator: can't allocate memory"),
        wrapped(),
    ],
)
def test_a_shortage_in_user_code_is_raised_and_can_be_outlived(error, options, tmp_path):
    def accident():
        if not (tmp_path / "over").exists():
            raise error

    source = Numbers(8, bad={3}, accident=accident)
    with rf.Loader(source, batch_size=2, on_error="skip", **options) as loader:
        batches = iter(loader)
        first = next(batches)
        with pytest.raises(rf.RecfeedError, match="__getitem__ raised.*No sample is at fault"):
            next(batches)
        (tmp_path / "over").touch()
        assert (indices([first, *batches]), loader.errors) == (list(range(8)), [])


@pytest.mark.parametrize("options", PLACES)
def test_an_exception_that_the_caller_is_handling_excuses_no_sample(options):
    source = Numbers(4, bad={1}, accident=datasets.raise_value_error)
    try:
        raise MemoryError
    except MemoryError:
        loader = rf.Loader(source, batch_size=2, on_error="skip", **options)
        with loader, pytest.warns(rf.DataWarning):
            assert indices(loader) == [0, 2, 3]


def test_a_shortage_that_user_code_reports_in_its_own_words():
    def accident():
        try:
            raise MemoryError
        except MemoryError:
            datasets.raise_value_error()

    with pytest.raises(rf.RecfeedError, match="No sample is at fault"):
        list(rf.Loader(Numbers(bad={1}, accident=accident), batch_size=2, workers=0))


def test_a_decoder_that_runs_out_of_memory_makes_no_sample_bad(monkeypatch):
    def load(image):
        raise MemoryError

    source = rf.Images([encode(picture(8, 8, 0), kind="BMP")] * 2)
    batches = iter(loader := rf.Loader(source, batch_size=2, workers=0, on_error="skip"))
    with monkeypatch.context() as patch:
        patch.setattr(ImageFile.ImageFile, "load", load)
        with pytest.raises(rf.RecfeedError, match="No sample is at fault"):
            next(batches)
    assert (indices(batches), loader.errors) == ([0, 1], [])


@pytest.mark.parametrize("source", ["rf.open('a.rec')", "rf.Images(['a.jpg'] * 24)", "Silent(24)"])
def test_no_descriptors_left(source, tmp_path):
    write_rec(tmp_path / "a.rec", IMAGES)
    (tmp_path / "a.jpg").write_bytes(IMAGES[0])
    text = f"""
        import contextlib, os, resource, recfeed as rf
        from support.datasets import Numbers
        class Silent(Numbers):
            def __getitem__(self, index):
                image = None
                with contextlib.suppress(OSError), open("a.jpg", "rb") as file:
                    image = file.read()
                return super().__getitem__(image[0] * 0 + index)
        loader = rf.Loader({source}, batch_size=4, workers=0, on_error="skip")
        batches = iter(loader)
        seen, limits = [next(batches)], resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
        try:
            next(batches)
        except rf.RecfeedError as error:
            print("ulimit -n" in str(error), end=" ")
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        print([i for b in [*seen, *batches] for i in b.indices] == list(range(24)), loader.errors)
    """
    assert run_script(tmp_path, text) == "True True []"


def write(path, first_label):
    labels = range(first_label, first_label + len(IMAGES))
    if path.suffix == ".rec":
        return write_rec(path, IMAGES, labels)
    members = {}
    for number, (image, label) in enumerate(zip(IMAGES, labels, strict=True)):
        members |= {f"{number:02}.jpg": image, f"{number:02}.cls": b"%d" % label}
    return write_tar(path, members.items())


class Wrapper:
    def __init__(self, source):
        self.source = source

    def __len__(self):
        return len(self.source)

    def __getitem__(self, index):
        return self.source[index]


CHANGES = {
    "overwritten": lambda old, new: old.write_bytes(new.read_bytes()),
    "replaced": lambda old, new: new.replace(old),
    "cut": lambda old, new: os.truncate(old, 100),
    "removed": lambda old, new: old.unlink(),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("ending", ["rec", "tar"])
@pytest.mark.parametrize(
    ("wrap", "options"), [*((None, options) for options in PLACES), (Wrapper, PLACES[2])]
)
def test_a_file_that_changes_in_mid_epoch(wrap, options, ending, change, tmp_path):
    old, new = tmp_path / f"old.{ending}", tmp_path / f"new.{ending}"
    write(old, 100), write(new, 200), os.utime(old, (0, 0))
    source = wrap(rf.open(old)) if wrap else rf.open(old)
    with rf.Loader(source, batch_size=2, on_error="skip", **options) as loader:
        batches = iter(loader)
        labels = next(batches).targets.tolist()
        CHANGES[change](old, new)
        with pytest.raises(rf.FormatError, match=f"old.{ending}: .*Open the source again"):
            labels.extend(label for batch in batches for label in batch.targets.tolist())
        with pytest.raises(rf.FormatError):
            next(batches)
    assert (labels, loader.errors) == (list(range(100, 100 + len(labels))), [])


class PreemptedError(Exception):
    pass


def preempt(number, frame):
    raise PreemptedError


@contextlib.contextmanager
def interrupted_by(number, handler):
    """A loader's iterator, with a signal that comes once, inside the second batch."""
    numbers = [number]
    source = Numbers(6, bad={3}, accident=lambda: numbers and signal.raise_signal(numbers.pop()))
    before = signal.signal(number, handler)
    try:
        yield iter(rf.Loader(source, batch_size=2, workers=0, on_error="skip"))
    finally:
        signal.signal(number, before)


@pytest.mark.parametrize(
    ("handler", "raised"), [(lambda *_: sys.exit(143), SystemExit), (preempt, PreemptedError)]
)
def test_what_a_signal_handler_raises_reaches_the_loop(handler, raised):
    with interrupted_by(signal.SIGTERM, handler) as batches:
        first = next(batches)
        with pytest.raises(raised):
            next(batches)
        assert indices([first, *batches]) == list(range(6))


def test_an_alarm_is_the_samples_own_time_limit():
    with interrupted_by(signal.SIGALRM, preempt) as batches, pytest.warns(rf.DataWarning):
        assert indices(batches) == [0, 1, 2, 4, 5]
