"""A target stays on its picture when a rotated photo passes through the user's code or a tool."""

import io

import numpy as np
import pytest
from PIL import Image, ImageOps
from support import decode, encode, picture
from support.image_files import saved

import recfeed as rf

TAGS = Image.Exif()
TAGS[0x0112] = 6
PHOTO = encode(picture(32, 48), exif=TAGS)
STORED, UPRIGHT = decode(PHOTO), np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(PHOTO))))


class Own(rf.Source):
    def __init__(self, sample):
        self.sample = sample

    def __len__(self):
        return 1

    def read(self, index):
        return self.sample


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        (3, UPRIGHT),
        (rf.Boxes([[1, 1, 9, 9]], [0]), UPRIGHT),
        (rf.Boxes([[1, 1, 9, 40]], [0]), UPRIGHT),
        (rf.Boxes([[1, 1, 40, 9]], [0]), STORED),
        (rf.Mask(UPRIGHT[..., 0]), UPRIGHT),
        (rf.Mask(STORED[..., 0]), STORED),
    ],
)
def test_a_users_source_and_the_writer_follow_the_rule_of_the_built_in_ones(
    target, expected, tmp_path
):
    sources = [rf.Images([PHOTO], [target]), Own((PHOTO, target))]
    if not isinstance(target, rf.Mask):
        with rf.RecordWriter(tmp_path / "a.rec") as writer:
            writer.write(PHOTO, target)
        sources.append(rf.open(tmp_path / "a.rec"))
    for source in sources:
        np.testing.assert_array_equal(source[0][0], expected)
        assert source.sizes[0] == expected.shape[:2]


def test_read_says_that_a_target_is_of_the_stored_picture(tmp_path):
    boxes = rf.Boxes([[1, 1, 9, 9]], [0])
    sample = rf.Images([PHOTO], [boxes], exif=False).read(0)
    with rf.RecordWriter(tmp_path / "a.rec") as writer:
        writer.write(*sample)
    for source in (Own(sample), rf.open(tmp_path / "a.rec")):
        np.testing.assert_array_equal(source[0][0], STORED)
        np.testing.assert_allclose(source[0][1].xyxy, boxes.xyxy, atol=1e-4)


@pytest.mark.skipif(Image.__version__.startswith("10."), reason="does not write a JPEG's XMP")
def test_mxnets_decoder_ignores_xmp_and_refuses_no_picture_as_opencv_does():
    from recfeed.compat.mxnet import recordio

    def unpacked(encoded):
        return recordio.unpack_img(recordio.pack(recordio.IRHeader(0, 0, 0, 0), encoded), 1)[1]

    assert unpacked(PHOTO).shape == UPRIGHT.shape
    assert unpacked(encode(STORED, xmp=b'<a tiff:Orientation="6"/>')).shape == STORED.shape
    assert unpacked(saved(np.uint16([[0, 4095]]), "PNG"))[0, :, 0].tolist() == [0, 15]
