"""The kernels for 64-bit Arm, cross-compiled and run under qemu-user."""

import io
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image
from support import ROOT, encode, picture
from support.jpeg_regions import loud_noise

import recfeed as rf
from recfeed import transforms as T

COMPILER, EMULATOR = "aarch64-linux-gnu-g++", "qemu-aarch64"


def every_pair_of_chroma_values():
    cb, cr = np.mgrid[:256, :256].astype(np.uint8)
    out = io.BytesIO()
    planes = [Image.fromarray(plane) for plane in (cb ^ cr, cb, cr)]
    Image.merge("YCbCr", planes).save(out, "JPEG", quality=100, subsampling="4:4:4")
    return out.getvalue()


@pytest.mark.slow
def test_arm_gives_the_bytes_that_this_machine_gives(tmp_path):
    if not (shutil.which(COMPILER) and shutil.which(EMULATOR)):
        pytest.skip(f"needs {COMPILER} and {EMULATOR}")
    native = ROOT / "native"
    folders = ("core", "codecs/jpeg", "kernels/resample", "kernels/output")
    sources = [p for name in folders for p in (native / name).glob("*.cpp") if "avx" not in p.name]
    sources.append(native / "codecs" / "orientation.cpp")
    flags = "-std=c++17 -O2 -ffp-contract=off -DRF_NEON -Wall -Wextra -Wshadow -Werror -static"
    program, main = tmp_path / "check", ROOT / "tests" / "native" / "neon_check.cpp"
    subprocess.run(
        [COMPILER, *flags.split(), "-I", native, main, *sources, "-o", program], check=True
    )

    noise = np.random.default_rng(0).integers(2, size=(50, 77, 3), dtype=np.uint8) * 255
    images = [every_pair_of_chroma_values(), encode(picture(90, 41, channels=1))]
    for sampling in ("4:4:4", "4:2:2", "4:2:0"):
        images += [
            encode(picture(3, 2), subsampling=sampling),
            encode(picture(130, 610), subsampling=sampling, quality=90, optimize=True),
            encode(picture(67, 99), subsampling=sampling, restart_marker_blocks=3),
            *(encode(noise, subsampling=sampling, quality=quality) for quality in (3, 100)),
        ]
    images.append(loud_noise(12))
    paths = [tmp_path / f"{number}.jpg" for number in range(len(images))]
    for path, encoded in zip(paths, images, strict=True):
        path.write_bytes(encoded)
    subprocess.run([EMULATOR, program, *paths], check=True)
    assert not np.fromfile(f"{paths.pop()}.out").size

    steps = [T.Resize((45, 70), "bicubic")]
    loader = rf.Loader(rf.Images(paths), steps, batch_size=len(paths), layout="NHWC", workers=0)
    for path, expected in zip(paths, next(iter(loader)).images, strict=True):
        got = np.fromfile(f"{path}.out", np.float32).reshape(45, 70, -1)
        np.testing.assert_array_equal(np.broadcast_to(got, expected.shape), expected)
