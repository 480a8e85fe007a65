"""Writes the files beside it when run under `datasets` 2.14.7 and pyarrow 14.0.2.

The tests run `write` again under the current `datasets`.
"""

import io
from pathlib import Path

import datasets
import numpy as np
from PIL import Image

CLASSES = ["tabby", "beagle", "crow"]


def drawn(number):
    y, x = np.mgrid[: 16 + number, :24]
    pixels = np.stack([x * 9 + number * 20, y * 7, (x + y) * (number + 1)], -1).astype(np.uint8)
    image = Image.fromarray(pixels).convert("L" if number == 5 else "RGB")
    image.save(file := io.BytesIO(), "PNG" if number == 2 else "JPEG")
    return {"bytes": file.getvalue(), "path": f"{number}.jpg"}


def write(folder):
    numbers = [0, 1, 2, 0, 3, 4, 5]  # equal images share an entry of a dictionary page
    features = {"image": datasets.Image(), "label": datasets.ClassLabel(names=CLASSES)}
    columns = {"image": list(map(drawn, numbers)), "label": [2 * n % 3 for n in numbers]}
    data = datasets.Dataset.from_dict(columns, datasets.Features(features))
    data.to_parquet(folder / "train.parquet", batch_size=4)
    data.save_to_disk(str(folder / "saved"))


if __name__ == "__main__":
    write(Path(__file__).parent)
