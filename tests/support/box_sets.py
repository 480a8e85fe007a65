"""Writes small VOC, COCO and YOLO sets."""

import json

import numpy as np
from PIL import Image, ImageOps

from support import encode

HEIGHT, WIDTH = 32, 48
PATCH = (8, 4, 24, 12)


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def photo(orientation=1, kind="JPEG", height=HEIGHT, width=WIDTH):
    """Black, with a white PATCH in the picture as it is stored."""
    pixels = np.zeros((height, width, 3), np.uint8)
    pixels[PATCH[1] : PATCH[3], PATCH[0] : PATCH[2]] = 255
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encode(pixels, kind, quality=95, **({"exif": exif} if orientation != 1 else {}))


PHOTO = photo()


def patch_in(pixels):
    rows, columns = np.nonzero(np.atleast_3d(pixels)[..., 0] > 127)
    return [int(n) for n in (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)]


def upright(path):
    """By Pillow alone."""
    with Image.open(path) as image:
        return np.asarray(ImageOps.exif_transpose(image))


def xml(*objects, size=(WIDTH, HEIGHT), filename="any.jpg"):
    """An object is a name and four corners, and is on a line of its own, from line 3."""
    corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    return "\n".join(
        [
            f"<annotation><filename>{filename}</filename>",
            "<size><width>{}</width><height>{}</height></size>".format(*size),
            *(
                f"<object><name>{name}</name><bndbox>{corners.format(*box)}</bndbox></object>"
                for name, *box in objects
            ),
            "</annotation>",
        ]
    )


def voc(root, annotations="Annotations", images="JPEGImages", **texts):
    for name, text in texts.items():
        put(root / annotations / f"{name}.xml", text)
        put(root / images / f"{name}.jpg", PHOTO)
    return root


def instances(*boxes, images=(1, 2), size=(WIDTH, HEIGHT), categories=((3, "cat"), (7, "dog"))):
    """A box is an image's id, a category's id and a bbox."""
    return {
        "images": [
            {"id": i, "file_name": f"{i}.jpg", "width": size[0], "height": size[1]} for i in images
        ],
        "annotations": [
            {"id": 100 + n, "image_id": image, "category_id": category, "bbox": box}
            for n, (image, category, box) in enumerate(boxes)
        ],
        "categories": [{"id": i, "name": name} for i, name in categories],
    }


def coco(root, content, name="instances.json", images="."):
    for image in content["images"]:
        put(root / images / f"{image['id']}.jpg", PHOTO)
    return put(root / name, json.dumps(content))


YOLO_LINE = "1 0.5 0.5 0.5 0.25\n"
YOLO_BOX = [12, 12, 36, 20]


def yolo(root, *images, text=YOLO_LINE):
    for image in images:
        put(root / f"{image}.jpg", PHOTO)
        put(root / f"{image.replace('images', 'labels')}.txt", text)
    return root


def rows(boxes):
    """Each box as its label and its corners."""
    return [[n, *box] for n, box in zip(boxes.labels.tolist(), boxes.xyxy.tolist(), strict=True)]


def issues(source):
    chunk = source._fetch(list(range(len(source))))
    return [(slot, f.kind, f.place) for slot, found in sorted(chunk.issues.items()) for f in found]
