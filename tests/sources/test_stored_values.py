"""mode="stored": a file's own depth and bands, against Pillow's mode "F" and against NumPy."""

import io

import numpy as np
import pytest
from PIL import Image

import recfeed as rf
from recfeed import transforms as T

FILTERS = {name: Image.Resampling[name.upper()] for name in
    ["nearest", "bilinear", "bicubic", "lanczos", "box", "hamming"]}  # fmt: skip


def noise(shape, dtype=np.uint16, seed=0):
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        return rng.normal(0, 1000, shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def table(values):
    return rf.Table({"image": values}, mode="stored")


def load(source, steps=(), **options):
    options = {"batch_size": len(source), "layout": "NHWC", "workers": 0} | options
    with rf.Loader(source, steps, **options) as loader:
        (batch,) = loader
        return batch[0] if "fields" not in options else batch, loader.stats()


def by_pillow(values, change):
    bands = [Image.fromarray(band) for band in np.moveaxis(values.astype(np.float32), 2, 0)]
    return np.dstack([np.asarray(change(band)) for band in bands])


def encoded(image, format="PNG", **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int16, np.float32])
@pytest.mark.parametrize("bands", [1, 2, 4, 13])
def test_arrays_come_back_as_they_are(dtype, bands):
    values = noise((3, 20, 17, bands), dtype)
    source = table(values)
    image, _ = source[1]
    assert image.dtype == dtype
    assert np.array_equal(image, values[1])
    images, stats = load(source, layout="NCHW")
    assert images.dtype == np.float32
    assert np.array_equal(images, values.transpose(0, 3, 1, 2))
    assert stats["planned_in_python"] == 0


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("size", [(11, 50), (64, 13), (37, 20), (9, 29)])
def test_a_resize_equals_pillows(name, size):
    values = noise((1, 37, 29, 4))  # the last band is no alpha
    expected = by_pillow(values[0], lambda band: band.resize(size[::-1], FILTERS[name]))
    resize = T.Resize(size, interpolation=name)
    whole = load(table(values), [resize])[0][0]
    # Pillow's versions differ in the order of the two passes.
    np.testing.assert_allclose(whole, expected, rtol=0, atol=0.02)
    part = load(table(values), [resize, T.Pad((-3, -2, -1, -4))])[0][0]
    assert np.array_equal(part, whole[2:-4, 3:-1])


@pytest.mark.parametrize("name", ["nearest", "bilinear", "bicubic"])
def test_a_rotation_equals_pillows(name):
    values = noise((1, 37, 29, 5), np.int16)
    expected = by_pillow(values[0], lambda band: band.rotate(25, FILTERS[name], fillcolor=7))
    steps = [T.RandomRotation((25, 25), interpolation=name, fill=7), T.Pad((-3, -2, -1, -4))]
    np.testing.assert_allclose(load(table(values), steps)[0][0], expected[2:-4, 3:-1], atol=0.05)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
def test_pads_and_flips_equal_numpys(mode):
    values = noise((1, 12, 9, 6), np.float32)
    steps = [
        T.RandomVerticalFlip(1),
        T.Pad((1, 2, 3, 4), padding_mode=mode),
        T.RandomHorizontalFlip(1),
    ]
    expected = np.pad(values[0, ::-1], [(2, 4), (1, 3), (0, 0)], mode)[:, ::-1]
    assert np.array_equal(load(table(values), steps)[0][0], expected)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_normalize_works_in_the_stored_units_and_keeps_nan(dtype):
    values = noise((2, 8, 8, 6), np.float32)
    values[0, 0, 0] = np.nan
    mean, std = np.arange(6) * 300.0, np.arange(1, 7) * 500.0
    images, _ = load(table(values), [T.Normalize(mean, std)], dtype=dtype)
    np.testing.assert_allclose(
        images, (values - mean) / std, atol=1e-5 if dtype == "float32" else 5e-3
    )


def test_masks_and_boxes_follow():
    depth = np.zeros((40, 60), np.uint16)
    depth[10:30, 15:45] = 40_000
    files = [encoded(Image.fromarray(depth))] * 4
    steps = [T.RandomCrop((32, 48)), T.RandomHorizontalFlip(), T.RandomVerticalFlip()]
    masks = rf.Images(files, [rf.Mask((depth > 0).astype(np.uint8))] * 4, mode="stored")
    images, targets = next(iter(rf.Loader(masks, steps, batch_size=4)))
    assert np.array_equal(images[:, 0], 40_000 * np.asarray(targets, int))
    boxes = rf.Images(files, [rf.Boxes([[15, 10, 45, 30]], [0])] * 4, mode="stored")
    for image, target in zip(*next(iter(rf.Loader(boxes, steps, batch_size=4))), strict=True):
        rows, columns = np.nonzero(image[0])
        assert target.xyxy[0].tolist() == [columns[0], rows[0], columns[-1] + 1, rows[-1] + 1]


@pytest.mark.parametrize(
    ("format", "mode", "shown"),
    [("JPEG", "RGB", "RGB"), ("JPEG", "L", "L"), ("PNG", "LA", "LA"), ("PNG", "RGBA", "RGBA"),
     ("PNG", "P", "RGB"), ("PNG", "1", "L"), ("BMP", "RGB", "RGB"), ("JPEG", "CMYK", "CMYK")],
)  # fmt: skip
def test_files_of_8_bits_keep_their_bands(format, mode, shown):
    data = encoded(
        Image.fromarray(noise((20, 30, 4), np.uint8))
        .convert("RGB" if mode == "P" else mode)
        .convert(mode),
        format,
    )
    expected = np.atleast_3d(Image.open(io.BytesIO(data)).convert(shown))
    source = rf.Images([data], mode="stored")
    assert source[0][0].dtype == np.uint8
    assert np.array_equal(source[0][0], expected)
    assert np.array_equal(load(source, [T.Pad(-3)])[0][0], expected[3:-3, 3:-3])


@pytest.mark.parametrize("format", ["PNG", "PPM"])
def test_files_of_16_bits_keep_their_depth(format):
    values = noise((20, 30))
    image, _ = rf.Images([encoded(Image.fromarray(values), format)], mode="stored")[0]
    assert image.dtype == np.uint16
    assert np.array_equal(image[..., 0], values)


def test_a_png_is_turned_upright():
    values, exif = noise((20, 30)), Image.Exif()
    exif[0x0112] = 6
    source = rf.Images([encoded(Image.fromarray(values), exif=exif)], mode="stored")
    assert np.array_equal(load(source)[0][0, ..., 0], np.rot90(values, -1))


class Scans(rf.Source):
    def __len__(self):
        return 3

    def __getitem__(self, index):
        return noise((16, 16, 7), np.int16, index), index


def halved(image, target):
    return image[..., :2] / 2, target


@pytest.mark.parametrize("workers", [0, 1])
def test_a_data_set_and_a_step_of_the_users(workers):
    steps = [T.CenterCrop(8), T.Map(halved), T.RandomHorizontalFlip(1), T.Normalize(0, (1, 10))]
    images, _ = load(Scans(mode="stored"), steps, workers=workers)
    expected = [Scans()[i][0][4:12, 11:3:-1, :2] / [2, 20] for i in range(3)]
    np.testing.assert_allclose(images, expected, rtol=1e-6)


@pytest.mark.parametrize(
    "step",
    [T.ColorJitter(0.1), T.Grayscale(), T.GaussianBlur(3), T.RandAugment(), T.RandomErasing(),
     T.RandomApply([T.RandomInvert()]), T.Views([T.Resize(4)], [T.RandomEqualize()])],
    ids=lambda step: type(step).__name__,
)  # fmt: skip
def test_steps_that_need_8_bits_are_refused(step):
    with pytest.raises(rf.ConfigError, match="needs colours of 8 bits"):
        rf.Loader(table(noise((1, 8, 8, 3))), [step], batch_size=1)


@pytest.mark.parametrize("option", [{"dtype": "uint8"}, {"dtype": "float16"}])
def test_a_dtype_that_cannot_hold_the_values_is_refused(option):
    with pytest.raises(rf.ConfigError, match="cannot hold"):
        rf.Loader(table(noise((1, 8, 8, 3))), batch_size=1, **option)


@pytest.mark.parametrize("option", [{"value_range": (0, 9)}, {"background": 0}, {"draft": True}])
def test_options_that_change_the_values_are_refused(option):
    with pytest.raises(rf.ConfigError, match=f"{next(iter(option))} changes the values"):
        rf.Images([b""], mode="stored", **option)


def test_channels_first_is_refused():
    with pytest.raises(rf.ConfigError, match="Move the channels last"):
        table(noise((2, 13, 32, 32)))


def test_errors_for_deep_images_name_the_mode():
    with pytest.raises(rf.ConfigError, match='mode="stored"'):
        rf.Table({"image": noise((1, 8, 8, 3))})
    with pytest.raises(rf.SampleError, match='mode="stored"'):
        rf.Images([encoded(Image.fromarray(noise((20, 30)) >> 4))])[0]
    with pytest.raises(rf.SampleError, match='mode="stored"'):
        load(Scans())


def test_the_tools_take_stored_values(tmp_path):
    values = noise((20, 30)) >> 4
    data = encoded(Image.fromarray(values))
    source = rf.Images([data, data[:-40]], [0, 1], mode="stored")
    assert [p.index for p in rf.check(source).problems if p.kind == "decode"] == [1]
    sheet = np.asarray(rf.preview(table(noise((2, 20, 20, 6))), [T.Resize(8)]))
    assert len(np.unique(sheet.reshape(-1, 3), axis=0)) > 700  # the noise, and no error's tile
    rf.pack(source.subset([0]), tmp_path / "set.rec")
    assert np.array_equal(rf.open(tmp_path / "set.rec", mode="stored")[0][0][..., 0], values)
    with pytest.raises(rf.ConfigError, match="conflicts with resize"):
        rf.pack(source.subset([0]), tmp_path / "small.rec", resize=8)
