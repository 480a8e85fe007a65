"""Threads that share the core get what one thread gets. `make tsan` looks for races here."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import encode, picture, write_rec

import recfeed as rf
from recfeed import transforms as T
from recfeed._core import trees
from recfeed._loader import readahead
from recfeed._loader.cuda.command_buffer import CudaDevice, DevicePictures
from recfeed._loader.output import OutputSpec
from recfeed._sources.chunk import Drawing
from recfeed._tools.seek_index import write_seek_file
from recfeed.compat import mxnet as mx
from recfeed.detection import SSDTargets, ssd_anchors

FORMS = [{}, {"subsampling": 0}, {"progressive": True}, {"restart_marker_rows": 1}, {"kind": "PNG"}]
FILES = [encode(picture(90, 150, seed), **FORMS[seed % 5]) for seed in range(16)] * 6
CROP = [T.RandomResizedCrop(64), T.RandomHorizontalFlip()]
NORMALIZE = T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD)
STEPS = {
    "crop": [*CROP, NORMALIZE],
    "warp": [*CROP, T.RandomAffine(25, shear=11, interpolation="bilinear"), T.RandomPerspective()],
    "colour": [*CROP, T.ColorJitter(0.4, 0.4, 0.4, 0.1), T.GaussianBlur(5), T.RandAugment()],
    "mix": [*CROP, NORMALIZE, T.RandomErasing(), T.MixUp(num_classes=len(FILES))],
}


@pytest.fixture
def rec(tmp_path):
    return write_rec(tmp_path / "a.rec", FILES)


def assert_threads_change_nothing(source, steps):
    def two_epochs(workers):
        with rf.Loader(source, steps, batch_size=48, shuffle=True, workers=workers) as loader:
            batches = [tuple(batch) for _ in range(2) for batch in loader]
        return [np.asarray(leaf).tobytes() for leaf in trees.leaves(batches)], loader.stats()

    shared, stats = two_epochs(4)
    assert shared == two_epochs(0)[0]
    return stats


@pytest.mark.parametrize("name", STEPS)
def test_a_batch_and_its_tables(kernels, rec, name):
    assert_threads_change_nothing(rf.open(rec), STEPS[name])


def test_files_that_are_read_ahead(rec, monkeypatch):
    write_seek_file(rf.RecordIO(rec), 4, lambda _: None)
    monkeypatch.setattr(readahead.ReadAhead, "is_on", True)
    assert assert_threads_change_nothing(rf.open(rec), CROP)["read_ahead"] > 0


def test_anchors():
    boxes = [rf.Boxes([[i % 50, 8, 100, 70], [60, 20, 140, 80]], [0, 1]) for i in range(len(FILES))]
    anchors = ssd_anchors([4], 64, 64, sizes=[24, 48])
    steps = [T.RandomIoUCrop(), T.Resize((64, 64)), SSDTargets(anchors)]
    assert_threads_change_nothing(rf.Images(FILES, boxes), steps)


def test_mxnets_arithmetic(rec):
    def epoch(threads):
        batches = mx.io.ImageRecordIter(
            path_imgrec=str(rec),
            data_shape=(3, 48, 48),
            batch_size=48,
            resize=64,
            rand_crop=True,
            max_rotate_angle=20,
            random_h=20,
            preprocess_threads=threads,
        )
        return [batch.data[0].asnumpy().tobytes() for batch in batches]

    assert epoch(4) == epoch(1)


@pytest.mark.parametrize("room", [1, 2**22])
def test_a_command_buffer_for_the_gpu(room):
    source, rows = rf.Images(FILES), list(range(len(FILES)))

    def recorded(threads):
        device = CudaDevice(OutputSpec("numpy", "uint8", "NHWC"), 1)
        pictures = DevicePictures(device, np.empty(room, np.uint8), len(rows))

        def record(first):
            chunk = source._fetch(rows[first : first + 8])
            drawings = [Drawing(n, first + n, 0, first + n, chunk.plan(n)) for n in range(8)]
            chunk.draw(pictures.native, drawings)
            assert not chunk.faults

        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(record, rows[::8]))
        pictures.array(0, rows, len(rows), (90, 150, 3))
        return pictures.native.ways(rows), pictures.seal(np.empty).scratch_bytes

    assert recorded(4) == recorded(1)
