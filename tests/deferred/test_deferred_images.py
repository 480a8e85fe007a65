"""What is put off, for how long, and for whom."""

import gc
import io
import pickle
import threading
import tracemalloc
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps, UnidentifiedImageError
from PIL.Image import open as open_by_another_name
from support import AWKWARD, PILLOW_IS_EXACT, encode, picture

import recfeed as rf
from recfeed._core._native import EncodedImage
from recfeed._deferred import deferring, obstacle, pending_of

pytestmark = pytest.mark.skipif(not PILLOW_IS_EXACT, reason="deferring is off")

JPEG = encode(picture(90, 120), quality=90)


def opened(data=JPEG):
    return Image.open(io.BytesIO(data))


class Tables(dict):
    put = dict.__setitem__


CALLS = {
    "convert": lambda image: image.convert("L").convert("RGB"),
    "crop": lambda image: image.crop((-3, 4.5, 50, 200)),
    "lanczos": lambda image: image.resize((40, 30), Image.Resampling.LANCZOS),
    "rotate": lambda image: image.rotate(20, Image.Resampling.BICUBIC, True, fillcolor="red"),
    "extent": lambda image: image.transform((30, 30), Image.Transform.EXTENT, (1, 2, 50, 60)),
    "perspective": lambda image: image.transform((70, 70), 2, (1, 0.1, 2, 0, 1, 3, 1e-3, -1e-3), 2),
    "point": lambda image: image.point(lambda level: level**1.1),
    "blur": lambda image: image.filter(ImageFilter.GaussianBlur(1.5)),
    "colorize": lambda image: ImageOps.colorize(ImageOps.grayscale(image), "navy", "gold"),
    "expand": lambda image: ImageOps.expand(image, border=(1, 2), fill=(3, 4, 5)),
    "posterize": lambda image: ImageOps.posterize(image, 3),
    **{
        name: lambda image, name=name: getattr(ImageEnhance, name)(image).enhance(1.4)
        for name in ("Brightness", "Color", "Contrast", "Sharpness")
    },
    **{
        name: lambda image, name=name: getattr(ImageOps, name)(image)
        for name in ("autocontrast", "equalize", "flip", "invert", "solarize")
    },
    **{
        name: lambda image, name=name: getattr(ImageOps, name)(image, (31, 37))
        for name in ("contain", "cover", "fit")
    },
}


@pytest.mark.parametrize("name", CALLS)
def test_a_call_decodes_nothing_and_gives_pillows_image(name):
    with deferring() as counts:
        image = CALLS[name](opened())
        assert isinstance(pending_of(image).flattened()[0], EncodedImage)
    assert counts == {"deferred": 1, "without_table": 1}
    assert image == CALLS[name](opened())


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_loading_and_turning_upright_as_hugging_face_does(orientation, progressive):
    exif = Image.Exif()
    exif[0x112] = orientation
    data = encode(picture(40, 56), exif=exif, progressive=progressive)
    image = rf.imread(data)
    image.load()
    upright = ImageOps.exif_transpose(image)
    assert pending_of(upright)
    assert upright == ImageOps.exif_transpose(opened(data))


def test_imread_takes_paths_bytes_and_files_and_outlives_them(tmp_path):
    (path := tmp_path / "a.jpg").write_bytes(JPEG)
    with path.open("rb") as file:
        file.read(5)
        images = [rf.imread(file), rf.imread(JPEG), rf.imread(memoryview(JPEG))]
    with rf.imread(path) as image:
        assert image.filename == str(path)
        images.append(image.copy())
    path.write_bytes(b"another file")
    for image in images:
        assert pending_of(image)
        np.testing.assert_array_equal(image, opened())
    with pytest.raises(UnidentifiedImageError, match="a.jpg"):
        rf.imread(path)
    with pytest.raises(FileNotFoundError):
        rf.imread(tmp_path / "b.jpg")


@pytest.mark.parametrize("missing", [20, 500])
def test_a_cut_file_raises_in_the_call_that_loads_it_though_the_crop_is_whole(missing):
    image = rf.imread(JPEG[:-missing])
    with pytest.raises(OSError, match="truncated"):
        image.crop((0, 0, 8, 8))


def test_a_png_is_deferred_and_has_the_texts_that_follow_its_pixels():
    data, text = encode(picture(400, 300), "PNG"), b"tEXtAuthor\0nobody"
    chunk = (len(text) - 4).to_bytes(4, "big") + text + zlib.crc32(text).to_bytes(4, "big")
    data, box = data[:-12] + chunk + data[-12:], (5, 350, 40, 380)
    image = rf.imread(data)
    crop = image.crop(box)
    assert pending_of(crop)
    assert crop.tobytes() == opened(data).crop(box).tobytes()
    assert crop.info == image.text == {"Author": "nobody"}
    with pytest.raises(OSError, match="truncated"):
        rf.imread(data[:-500]).crop((0, 0, 8, 8))


def test_the_counts_say_what_was_left_to_pillow_and_what_needed_pixels():
    with deferring() as counts:
        opened(encode(picture(9, 9), "BMP")).load()
        Image.open(AWKWARD / "01_cmyk.jpg").load()
        ImageDraw.Draw(opened().copy())
    assert counts == {
        "deferred": 1,
        "without_table": 1,
        "forced by Draw": 1,
        "not_deferred": 2,
        "left to Pillow: BMP": 1,
        "left to Pillow: CMYK JPEG": 1,
    }


def test_tables_are_found_by_content_and_a_wrong_one_is_built_again():
    tables, other = Tables(), encode(picture(90, 120, 1))

    def scans(data):
        with deferring(tables) as counts:
            crop = opened(data).crop((70, 60, 100, 80))
        assert crop == opened(data).crop((70, 60, 100, 80))
        return counts["without_table"]

    assert [scans(JPEG), scans(JPEG), scans(other), scans(other)] == [1, 0, 1, 0]
    first, second = tables
    tables[first], tables[second] = tables[second], tables[second][:-1] + b"?"
    assert [scans(JPEG), scans(other), scans(JPEG), scans(other)] == [1, 1, 0, 0]


def test_crops_are_decoded_one_by_one_until_they_add_up_to_the_picture():
    image = rf.imread(JPEG)
    sources = [pending_of(image.crop((0, 0, 60, 45))).flattened()[0] for _ in range(6)]
    assert all(isinstance(source, EncodedImage) for source in sources[:4])
    assert sources[4] is sources[5]
    np.testing.assert_array_equal(sources[4], opened())


def test_a_long_chain_of_calls_is_rendered_as_it_grows():
    image = rf.imread(JPEG)
    for _ in range(2000):
        image = ImageOps.mirror(image)
    assert len(pending_of(image).flattened()[1]) < 100
    np.testing.assert_array_equal(image, opened())


def test_a_kept_thumbnail_does_not_keep_its_file(tmp_path):
    (path := tmp_path / "a.jpg").write_bytes(JPEG + bytes(1_000_000))
    tracemalloc.start()
    with deferring():
        kept = [Image.open(path).resize((8, 8)) for _ in range(5)]
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 1_000_000
    assert kept[0] == opened().resize((8, 8))


def test_drawing_changes_only_the_image_that_is_drawn_on():
    image = rf.imread(JPEG)
    access, before, twin = image.load(), image.copy(), image.copy()
    access[0, 0] = 1, 2, 3
    twin.putpixel((0, 0), (4, 5, 6))
    corners = [each.getpixel((0, 0)) for each in (image, image.copy(), twin, before)]
    assert corners == [(1, 2, 3), (1, 2, 3), (4, 5, 6), opened().getpixel((0, 0))]


@pytest.mark.parametrize("order", ["RGB", "BGR"])
def test_a_palette_that_is_put_on_it_shows(order):
    def coloured(image):
        image = image.convert("L")
        image.putpalette(bytes(range(256)) * 3, order)
        return image.crop((1, 2, 30, 40)).convert("RGB")

    assert coloured(rf.imread(JPEG)) == coloured(opened())


def test_threads_that_draw_on_one_image_lose_no_pixel():
    with ThreadPoolExecutor(4) as threads:
        for _ in range(20):
            image = rf.imread(JPEG).resize((300, 300))
            list(threads.map(lambda x, image=image: image.putpixel((x, 0), (x, x, x)), range(4)))
            assert [image.getpixel((x, 0)) for x in range(4)] == [(x, x, x) for x in range(4)]


def test_only_this_thread_and_this_block_defer():
    equalize, elsewhere = ImageOps.equalize, []
    with deferring():
        with deferring():
            pass
        assert pending_of(open_by_another_name(io.BytesIO(JPEG)))
        thread = threading.Thread(target=lambda: elsewhere.append(opened()))
        thread.start()
        thread.join()
    assert not pending_of(elsewhere[0])
    assert not pending_of(opened())
    assert pickle.loads(pickle.dumps(equalize)) is ImageOps.equalize


def test_its_class_passes_for_pillows_and_a_pickle_names_only_pillows():
    for image, real in (rf.imread(JPEG), opened()), (rf.imread(JPEG).copy(), opened().copy()):
        assert image.__class__ is type(real)
        assert type(image) in {type(real)}
        assert b"recfeed" not in pickle.dumps(image)


def test_a_pillow_with_other_pixels_turns_deferring_off(monkeypatch, request):
    resize = Image.Image.resize
    monkeypatch.setattr(Image.Image, "resize", lambda image, size, *_: resize(image, size, 0))
    request.addfinalizer(obstacle.cache_clear)
    obstacle.cache_clear()
    assert "differs from recfeed in resize" in obstacle()
    with deferring() as counts:
        assert not pending_of(opened())
    assert not pending_of(rf.imread(JPEG))
    assert not counts
