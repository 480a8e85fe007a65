"""Draws the first inputs of the fuzzers: `python seeds.py FOLDER` makes a folder there for each."""

import io
import itertools
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

import recfeed as rf
from recfeed._sources.recordio import box_labels, rec
from recfeed._tools.seek_index import write_seek_file

CHOICE_BYTES = 32  # as in decoder.cpp

rng = np.random.default_rng(0)


def jpeg(height: int, width: int, noise: int = 10, mode: str = "RGB", **options: object) -> bytes:
    y, x = np.mgrid[:height, :width]
    waves = 128 + 100 * np.sin(np.stack([x / 5, y / 3, (x + y) / 7], -1))
    pixels = np.clip(rng.normal(waves, noise), 0, 255).astype(np.uint8)
    out = io.BytesIO()
    Image.fromarray(pixels).convert(mode).save(out, "JPEG", **options)
    return out.getvalue()


def jpegs() -> Iterator[bytes]:
    samplings = [{"mode": "L"}, *({"subsampling": n} for n in range(3))]
    codings = [{}, {"optimize": True, "quality": 30}, {"restart_marker_blocks": 3}]
    sizes = [(1, 1), (9, 4), (35, 21), (17, 150)]
    for sampling, coding, size in itertools.product(samplings, codings, sizes):
        yield jpeg(*size, **sampling, **coding)
    exif = Image.Exif()
    exif[0x0112] = 6
    for endian in "<>":
        exif.endian = endian
        yield jpeg(8, 8, exif=exif)
        yield exif.tobytes()[6:]
    for xmp in (b'<a tiff:Orientation="6"/>', b"<tiff:Orientation>3</tiff:Orientation>"):
        yield xmp
        segment = b"http://ns.adobe.com/xap/1.0/\0" + xmp
        yield b"\xff\xd8\xff\xe1" + (len(segment) + 2).to_bytes(2, "big") + segment + jpeg(8, 8)[2:]
    yield jpeg(8, 8, keep_rgb=True)
    yield jpeg(16, 16, qtables=[[300] * 64] * 2)
    yield jpeg(64, 16, restart_marker_rows=1)
    yield jpeg(64, 128, noise=500, quality=100)  # the longest segments, in every lane
    for sampling in ("4:4:4", "4:2:0"):
        yield jpeg(700, 9, subsampling=sampling)  # enough segments for the lanes in vectors
    yield jpeg(96, 96, noise=500, quality=100, subsampling="4:4:4")  # long enough to scan in them
    # Scans that can have no table, with one segment just within the limit and one far beyond it.
    for size in (22_500, 60_000):
        yield jpeg(16, 128)[:-2] + bytes(rng.integers(0, 255, size, np.uint8)) + b"\xff\xc4"


def progressive_jpegs() -> Iterator[bytes]:
    for sampling, blocks in itertools.product(range(3), (0, 2)):
        yield jpeg(19, 35, progressive=True, subsampling=sampling, restart_marker_blocks=blocks)
    yield jpeg(16, 16, noise=500, mode="L", progressive=True, quality=100)
    for path in sorted(Path(__file__).parents[2].glob("tests/data/progressive/*.jpg")):
        yield path.read_bytes()


def pngs() -> Iterator[bytes]:
    # The tests' writer makes every kind of PNG, which Pillow does not.
    sys.path.append(str(Path(__file__).parents[2] / "tests"))
    from support import png_files

    for (colour, depth), interlaced in itertools.product(png_files.KINDS, (False, True)):
        samples = rng.integers(2**depth, size=(35, 9, png_files.BANDS[colour]))
        chunks = [(b"PLTE", rng.bytes(6)), (b"tRNS", b"\7")] if colour == png_files.PALETTE else []
        chunks = list(itertools.starmap(png_files.png_chunk, chunks))
        yield png_files.png(samples, colour, depth, chunks=chunks, interlaced=interlaced, piece=99)
    # These are long enough for checkpoints, and repeat so that the files stay small.
    for way in png_files.WAYS[1:]:
        samples = np.resize(rng.integers(4, size=3 * 70 * 5), (230, 70, 3))
        yield png_files.png(samples, deflate=png_files.deflater(*way))
    yield png_files.png(samples[:9], deflate=png_files.deflater(0))


def record_files() -> Iterator[bytes]:
    bodies = [b"", b"abcde", rec.MAGIC * 3, b"abcd" + rec.MAGIC + b"ef", jpeg(8, 8), bytes(5000)]
    payloads = [rec.pack(label, 7, body) for body in bodies for label in (1.0, [1, 2, 3])]
    yield from map(rec.frames, payloads)
    yield b"".join(map(rec.frames, payloads))
    yield rec.frames(b"") + bytes(20_000) + rec.frames(payloads[0])

    # A .seek file, followed by the record that its entry describes.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "one.rec")
        with rf.RecordWriter(path) as writer:
            writer.write(jpeg(8, 8), 1)
        write_seek_file(rf.RecordIO(path), 1, lambda _: None)
        yield path.with_suffix(".seek").read_bytes() + path.read_bytes()


def tars() -> Iterator[bytes]:
    for form in (tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT):
        for name, kind in [
            ("a.jpg", b"0"),
            ("d" * 120 + "/é.cls", b"0"),
            ("l.jpg", b"2"),
            ("s", b"S"),
        ]:
            member = tarfile.TarInfo(name)
            member.type, member.size, member.pax_headers = (
                kind,
                3,
                {"size": "3", "GNU.sparse.x": ""},
            )
            yield 2 * (member.tobuf(form) + b"abc".ljust(512, b"\0")) + bytes(1024)
    yield tarfile.TarInfo.create_pax_global_header({"comment": "x"}) + member.tobuf()


def main(folder: Path) -> None:
    for target in ("decoder", "progressive", "png", "records", "index", "tar", "columns", "snappy"):
        (folder / target).mkdir(parents=True, exist_ok=True)
    for number, file in enumerate(jpegs()):
        (folder / "decoder" / f"seed{number}").write_bytes(rng.bytes(CHOICE_BYTES) + file)
    for number, file in enumerate(progressive_jpegs()):
        (folder / "progressive" / f"seed{number}").write_bytes(rng.bytes(4) + file)
    for number, file in enumerate(pngs()):
        (folder / "png" / f"seed{number}").write_bytes(rng.bytes(8) + file)
    for number, file in enumerate(record_files()):
        (folder / "records" / f"seed{number}").write_bytes(file)
    for number, file in enumerate(tars()):
        (folder / "tar" / f"seed{number}").write_bytes(file)
    for number, file in enumerate(record_files()):
        (folder / "tar" / f"record{number}").write_bytes(file)
    (folder / "tar" / "zip").write_bytes(b"PK\3\4" + bytes(22) + b"\1\0\0\0a")
    objects = [3, 0.1, 0.2, 0.5, 1, 1, 0, *[-1] * 7]
    for number, header in enumerate([[2, 7], [6, 7, 9, 9, box_labels.MARK, 1]]):
        payload = rec.pack(np.array(header + objects, "<f4"), 0, b"")
        (folder / "columns" / f"boxes{number}").write_bytes(bytes([9, 9, 64]) + payload)
    member = tarfile.TarInfo("a.cls")
    for number, text in enumerate([b"7", b"\xef\xbb\xbf 16\r\n"]):
        member.size = len(text)
        (folder / "columns" / f"member{number}").write_bytes(rng.bytes(3) + member.tobuf() + text)
    # Literals with a short and a long tag, and copies with a distance of one, two and four bytes.
    elements = b"\x0cabcd\x05\x02\xf0\x45" + rng.bytes(70) + b"\xfe\x09\0\x13\x03\0\0\0"
    (folder / "snappy" / "seed").write_bytes(bytes([4, 50] * 4) + b"\xb0\x02" + 2 * elements)
    lines = b"".join(b"%d\t%d\n" % (key, 2**33 + key**3) for key in range(-2, 300))
    for number, text in enumerate([lines, b" 1  8 \t\n\t\n2\t" + b"9" * 18]):
        (folder / "index" / f"seed{number}").write_bytes(text)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
