"""Tars for tests, written by Python's own tarfile."""

import io
import tarfile


def write_tar(path, members, form=tarfile.PAX_FORMAT):
    """`members` are (name, bytes), or a `TarInfo` that has no data."""
    with tarfile.open(path, "w", format=form) as archive:
        for member in members:
            if isinstance(member, tarfile.TarInfo):
                archive.addfile(member)
                continue
            info = tarfile.TarInfo(member[0])
            info.size = len(member[1])
            archive.addfile(info, io.BytesIO(member[1]))
    return path


def labelled(images, first=0):
    """Each image's key and class is its position."""
    return [
        member
        for number, image in enumerate(images, first)
        for member in [(f"{number:04}.cls", b"%d" % number), (f"{number:04}.jpg", image)]
    ]


def write_shards(folder, images, each):
    for start in range(0, len(images), each):
        write_tar(
            folder / f"s-{start // each:03}.tar", labelled(images[start : start + each], start)
        )
