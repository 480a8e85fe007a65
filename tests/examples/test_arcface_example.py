"""The example that stands in for arcface_torch's data code, against Pillow and torchvision."""

import inspect
import json
import pickle
import runpy
import shutil
import sys

import numpy as np
import pytest
from support import GOLDEN, ROOT, decode, encode, picture
from support.face_sets import face_records, write_records

EXAMPLE = str(ROOT / "examples/arcface_data.py")
PAIR = GOLDEN / "face/pair"


@pytest.fixture
def example(torch):
    return runpy.run_path(EXAMPLE)


def test_it_has_the_originals_arguments(example):
    assert str(inspect.signature(example["get_dataloader"])) == (
        "(root_dir, local_rank, batch_size, dali=False, dali_aug=False, seed=2048, num_workers=2)"
    )
    assert str(inspect.signature(example["load_bin"])) == "(path, image_size)"


@pytest.mark.parametrize("packed", [True, False])
def test_batches_are_the_originals(example, torch, tmp_path, packed):
    records, labels = face_records([3, 2, 4], pairs=True)
    if packed:
        write_records(tmp_path, records)
    for key, (label, _), body in [] if packed else records[:9]:
        (tmp_path / str(label)).mkdir(exist_ok=True)
        (tmp_path / f"{label}/{key}.jpg").write_bytes(body)
    plain = [(decode(body).transpose(2, 0, 1) / 255 - 0.5) / 0.5 for _, _, body in records[:9]]
    loader = example["get_dataloader"](str(tmp_path), 0, 4)
    orders, flips = set(), set()
    for _ in range(3):
        batches = list(loader)
        loader.reset()
        assert len(batches) == len(loader) == 2
        orders.add(tuple(int(row) for batch in batches for row in batch.indices))
        for batch in batches:
            images, targets = batch
            assert (images.dtype, targets.dtype) == (torch.float32, torch.int64)
            assert targets.tolist() == [labels[row] for row in batch.indices.tolist()]
            for image, row in zip(images.cpu().numpy(), batch.indices.tolist(), strict=True):
                views = [plain[row], plain[row][..., ::-1]]
                flips.add([np.allclose(image, view, atol=1e-6) for view in views].index(True))
    assert (len(orders), flips) == (3, {0, 1})


def test_synthetic_data_augmentation_and_no_seed(example):
    images, labels = next(iter(example["get_dataloader"]("synthetic", 0, 2, seed=None)))
    assert (images.shape, labels.tolist()) == ((2, 3, 112, 112), [1, 1])
    loader = example["get_dataloader"](PAIR, 0, 8, True, True)
    grey = [
        bool((image[0] == image[1]).all()) for _ in range(20) for image in next(iter(loader))[0]
    ]
    assert 5 < sum(grey) < 35


def test_load_bin_gives_plain_and_mirrored_images(example, torch):
    path = GOLDEN / "face/pairs_py2.bin"
    encoded, _ = pickle.loads((GOLDEN / "face/pairs_bytes.bin").read_bytes())
    expected = np.stack(list(map(decode, encoded))).transpose(0, 3, 1, 2)
    (plain, mirrored), issame = example["load_bin"](path, (112, 112))
    assert issame == json.loads((GOLDEN / "face/expected.json").read_text())["pairs"]["issame"]
    assert plain.dtype == mirrored.dtype == torch.float32
    np.testing.assert_array_equal(plain, expected)
    np.testing.assert_array_equal(mirrored, expected[..., ::-1])


def test_load_bin_resizes_as_opencv_does(example, tmp_path):
    cv2 = pytest.importorskip("cv2", reason="needs OpenCV")
    pixels = picture(150, 150)
    (tmp_path / "a.bin").write_bytes(pickle.dumps(([encode(pixels, "PNG")] * 2, [True])))
    (plain, _), _ = example["load_bin"](tmp_path / "a.bin", (112, 112))
    expected = cv2.resize(pixels, (112, 112), interpolation=cv2.INTER_CUBIC)
    np.testing.assert_allclose(plain[1].permute(1, 2, 0), expected, atol=1)


@pytest.mark.usefixtures("torch")
def test_it_runs_as_a_script(tmp_path, monkeypatch, capsys):
    folder = shutil.copytree(PAIR, tmp_path / "faces")
    shutil.copy(GOLDEN / "face/pairs_arrays.bin", folder / "lfw.bin")
    monkeypatch.setattr(sys, "argv", [EXAMPLE, str(folder), "--batch-size", "4"])
    runpy.run_path(EXAMPLE, run_name="__main__")
    printed = capsys.readouterr().out
    assert printed.startswith("8 faces in ")
    assert "lfw.bin: 3 pairs" in printed
