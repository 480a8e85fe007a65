"""Random programs of Pillow calls, which are run on deferred and on real images."""

import copy
import io
import pickle
import random
import warnings

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageEnhance, ImageFilter, ImageOps, ImageStat

from support import encode, picture

ODD = [None, -1, 0, 1.5, "3", (), (1, 2, 3), float("nan"), float("inf"), True, np.int64(3), 2**40]
COLOURS = [None, 0, 77, 300, -5, 0x102030, (9,), (1, 2, 3), (300, -2, 7), (1, 2, 3, 4), "teal"]


def random_file(rng):
    """Mostly a JPEG or a PNG, and otherwise one of the kinds that Pillow keeps."""
    height, width = (rng.choice([1, 2, 3, 8, 17, *range(24, 90, 7)]) for _ in range(2))
    pixels = picture(height, width, rng.randrange(99), rng.choice([1, 3, 3, 3]))
    if rng.random() < 0.2:
        pixels = pixels // 100 * 127  # flat areas, whose blends lie exactly on a level
    options = {"quality": rng.choice([30, 75, 95, 100]), "subsampling": rng.randrange(3)}
    options["progressive"] = rng.random() < 0.2
    options["restart_marker_blocks"] = rng.choice([0, 0, 0, 3])
    if rng.random() < 0.3:
        options["exif"] = exif = Image.Exif()
        exif[0x112] = rng.randrange(10)
    kind = rng.choice(["JPEG"] * 16 + ["PNG"] * 5 + ["MPO"])
    if kind == "MPO":
        options = {"save_all": True, "append_images": [Image.new("RGB", (9, 9))]}
    return encode(pixels, kind, **options)


def damaged(data, rng):
    at = rng.randrange(len(data))
    marker = bytes([255, rng.choice([0, 1, 0xC0, 0xC4, 0xD0, 0xD8, 0xD9, 0xDA, 0xFE, 255])])
    return rng.choice(
        [
            data[:at],
            data[: -rng.randrange(1, 4)],
            data[:at] + rng.randbytes(1) + data[at + 1 :],
            data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :],
            data[:at] + marker + data[at:],
            data[:-2] + marker + rng.randbytes(rng.randrange(9)) + data[-2:],
            data[:-2] + bytes(rng.randrange(20)) + data[-2:],
            data + rng.randbytes(9),
        ]
    )


class Calls:
    """Each public method makes one random call on `image`, and returns its result."""

    def __init__(self, rng, image, other):
        self._rng, self._image, self._other = rng, image, other

    def _any(self, *choices):
        return self._or_odd(self._rng.choice(choices))

    def _or_odd(self, value, odd=ODD):
        return self._rng.choice(odd) if self._rng.random() < 0.02 else value

    def _size(self):
        sides = [self._rng.choice([side, *range(1, 90, 3)]) for side in self._image.size]
        return self._rng.choice([tuple, list])(self._or_odd(side, ODD[:-1]) for side in sides)

    def _box(self, margin):
        number = self._rng.choice([self._rng.randint, self._rng.uniform])
        (left, right), (top, bottom) = (
            sorted(number(-margin, side + margin) for _ in range(2)) for side in self._image.size
        )
        return self._or_odd((self._or_odd(left), top, right, self._or_odd(bottom)))

    def convert(self):
        return self._image.convert(self._any(*["RGB", "L"] * 4, None, "RGBA", "P", "HSV", "F", "1"))

    def crop(self):
        return self._image.crop(self._box(self._rng.choice([0, 0, 9])))

    def resize(self):
        box = self._box(0) if self._rng.random() < 0.3 else None
        gap = self._any(None, None, None, None, 1.0, 3.0)
        return self._image.resize(self._size(), self._any(None, *Image.Resampling), box, gap)

    def transpose(self):
        return self._image.transpose(self._any(*Image.Transpose))

    def rotate(self):
        angle = self._any(0, 45, 90, 180, 270, 30, *[self._rng.uniform(-180, 180)] * 4)
        resample, fill = self._any(0, 2, 3), self._any(*COLOURS)
        return self._image.rotate(angle, resample, self._any(0, 1), fillcolor=fill)

    def transform(self):
        def near(value, spread):
            shift = self._rng.uniform(-spread, spread)
            return self._any(value, value, value + shift, value + round(4 * shift) / 4)

        method = self._any(0, 0, 0, 1, 2, 2, 3)
        matrix = near(1, 1), near(0, 1), near(0, 20), near(0, 1), near(1, 1), near(0, 20)
        data = self._box(5) if method == 1 else (*matrix, near(0, 0.02), near(0, 0.02))
        resample, fill = self._any(0, 2, 3), self._any(*COLOURS)
        return self._image.transform(self._size(), method, data, resample, fillcolor=fill)

    def point(self):
        gain, bands = self._rng.uniform(-1, 2), len(self._image.getbands())
        levels = list(self._rng.randbytes(256 * bands))
        with_odd = [self._rng.choice(ODD), *levels[1:]]
        lut = self._any(lambda level: level * gain, levels, with_odd, np.array(levels), levels[1:])
        return self._image.point(lut, self._any(*[None] * 9, "L", "1"))

    def filter(self):
        radius = self._any(0, 1, 2, 40, (1, 2), *[self._rng.uniform(0, 4)] * 4)
        blurs = [ImageFilter.GaussianBlur(radius)] * 4 + [ImageFilter.GaussianBlur]
        return self._image.filter(self._any(*blurs, ImageFilter.SMOOTH, ImageFilter.SHARPEN))

    def enhance(self):
        name = self._rng.choice(["Brightness", "Color", "Contrast", "Sharpness"])
        enhancer = getattr(ImageEnhance, name)(self._image)
        if self._rng.random() < 0.1:
            self.draw()
        factors = [self._any(0, 1, -0.5, *[self._rng.uniform(0, 2)] * 5) for _ in range(3)]
        results = [enhancer.enhance(factor) for factor in factors[: self._rng.choice([1, 1, 3])]]
        return self._rng.choice([results[-1]] * 9 + [enhancer.degenerate])

    def image_ops(self):
        name = self._rng.choice(["autocontrast", "equalize", "invert", "mirror", "grayscale"])
        return getattr(ImageOps, name)(self._image)

    def image_ops_with_arguments(self):
        border = self._any(3, -1, (1, 4), (2, -3, 0, 5), [1, 2], (1, 2, 3))
        name, *args = self._rng.choice(
            [
                ("expand", border, self._any(*COLOURS)),
                ("expand", border),
                ("autocontrast", self._any(0, 5)),
                ("posterize", self._any(1, 4, 8)),
                ("solarize", self._any(0, 99, 256)),
                *((name, self._size()) for name in ("fit", "pad", "contain")),
            ]
        )
        return getattr(ImageOps, name)(self._image, *args)

    def exif_transpose(self):
        self._image.load()
        return ImageOps.exif_transpose(self._image, in_place=self._rng.random() < 0.2)

    def duplicate(self):
        protocol = self._rng.choice([0, 2, 5])
        ways = [copy.copy, copy.deepcopy, lambda image: pickle.loads(pickle.dumps(image, protocol))]
        return self._rng.choice([*ways, lambda image: image.copy()])(self._image)

    def draw(self):
        image, level = self._image, self._rng.randrange(256)
        self._rng.choice(
            [
                lambda: ImageDraw.Draw(image).line((0, 0, 20, 9), level),
                lambda: image.putpixel((0, 0), level),
                lambda: image.load().__setitem__((0, 0), level),
                lambda: image.paste(self._other, (2, 1)),
                lambda: image.putalpha(level),
                lambda: image.putpalette(bytes(range(256)) * 3, self._any("RGB", "BGR")),
                lambda: (image.load(), image.frombytes(bytes(4 * image.width * image.height))),
                lambda: image.thumbnail((11, 13)),
                lambda: image.draft(self._any("L", "RGB"), (9, 9)),
                lambda: image.info.update(note=[level]),
                lambda: image.info.update(transparency=level),
            ]
        )()

    def read(self):
        image, other, file = self._image, self._other, io.BytesIO()
        return self._rng.choice(
            [
                lambda: (np.array(image).tolist(), np.asarray(image).flags.writeable),
                lambda: (image.load()[0, 0], image.getpixel((0, 0)), image.getbbox()),
                lambda: (image.save(file, self._rng.choice(["BMP", "JPEG"])), file.getvalue()),
                lambda: (image == other, other != image, ImageStat.Stat(image).sum),
                lambda: (dict(image.getexif()), image.tell(), image.seek(0)),
                lambda: image.split()[-1],
                lambda: ImageChops.add(image, other),
                lambda: Image.blend(image, other, 0.3),
            ]
        )()

    def end(self):
        self._rng.choice([self._image.close, self._image.verify, self._leave_with])()

    def _leave_with(self):
        with self._image:
            pass


_WEIGHTS = {name: 4 for name in vars(Calls) if name[0] != "_"} | {"end": 1, "draw": 2}


def run(seed, data):
    """All that a program sees of the images, with each exception and warning, in order."""
    rng, seen, images = random.Random(seed), [], []

    def note(name, call):
        try:
            result = call()
        except Exception as error:
            result = type(error), str(error).partition(" at 0x")[0]
        if isinstance(result, Image.Image):
            images.append(result)
            result = _attributes(result)
        seen.append((name, result, [str(each.message) for each in warned]))

    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        note("open", lambda: Image.open(io.BytesIO(data)))
        if images and max(images[0].size) > 1000:  # damage to the header
            return seen
        for _ in range(rng.randrange(1, 9) if images else 0):
            [name] = rng.choices(list(_WEIGHTS), _WEIGHTS.values())
            image = images[-1] if rng.random() < 0.7 else rng.choice(images)
            note(name, getattr(Calls(rng, image, rng.choice(images)), name))
        for image in images[::-1]:
            note(
                "pixels",
                lambda image=image: (image.tobytes(), image.getpalette(), _attributes(image)),
            )
    return seen


def _attributes(image):
    text = repr(image).partition(" at 0x")[0]
    return text, type(image), image.format, repr(image.info), hasattr(image, "filename")
