"""The data and loaders of the soak, and what each sample must look like."""

import os
import time

import numpy as np
from PIL import Image

import recfeed as rf
from recfeed import transforms as T

COUNT, BATCH = 200, 8
TIMEOUT_S = 2
CUT, NO_IMAGE, RAISES, CRASHES, HANGS = 17, 58, 99, 140, 181
CROP, SIZE = (96, 128), (48, 64)
MARGIN = 24  # around the crop


def order_of(seed, epoch):
    loader = rf.Loader(range(COUNT), batch_size=COUNT, shuffle=True, seed=seed, workers=0)
    loader.set_epoch(epoch)
    return next(iter(loader)).tolist()


def corners_of(index):
    """In the crop. From none to three boxes, unlike their mirror images."""
    left = index % 40
    return np.array([[left, 4 + k, left + 20, 50 + k] for k in range(index % 4)]).reshape(-1, 4)


def cropped_and_resized(path):
    box = (MARGIN, MARGIN, MARGIN + CROP[1], MARGIN + CROP[0])
    with Image.open(path) as image:
        return np.array(image.convert("RGB").crop(box).resize(SIZE[::-1], Image.BILINEAR))


class Own:
    """A user's data set, with a sample for each way to fail."""

    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        if index == RAISES:
            raise KeyError(index)
        if index == CRASHES:
            os._exit(1)
        if index == HANGS:
            time.sleep(1000)
        return cropped_and_resized(self.paths[index]).transpose(2, 0, 1), index


class Data:
    def __init__(self, folder, has_torch):
        from support import encode, picture, write_rec  # which workers have no need to import

        forms = [{}, {"subsampling": 0}, {"progressive": True}, {}, {"kind": "PNG"}]
        size = (CROP[0] + 2 * MARGIN, CROP[1] + 2 * MARGIN)
        files = [encode(picture(*size, seed), **forms[seed % 5]) for seed in range(COUNT)]
        # One class for each file, so that a label is an index.
        self.paths = [folder / "tree" / f"{index:03}" / "0.jpg" for index in range(COUNT)]
        self.pixels = []
        for path, file in zip(self.paths, files, strict=True):
            path.parent.mkdir(parents=True)
            path.write_bytes(file)
            self.pixels.append(cropped_and_resized(path).transpose(2, 0, 1).astype(np.float32))
        files[CUT], files[NO_IMAGE] = files[CUT][:-900], b"no image" * 9
        for index in (CUT, NO_IMAGE):
            self.paths[index].write_bytes(files[index])

        boxes = [rf.Boxes(corners_of(i) + MARGIN, [i] * (i % 4)) for i in range(COUNT)]
        self.sources = {
            "labels": rf.open(write_rec(folder / "labels.rec", files)),
            "boxes": rf.Images(self.paths, boxes),
            "own": Own(self.paths),
            "torch own": Own(self.paths),
        }
        if has_torch:
            from torchvision import datasets, transforms

            steps = [*self.steps(transforms), transforms.ToTensor()]
            tree = datasets.ImageFolder(folder / "tree", transforms.Compose(steps))
            self.sources["torch folder"] = tree
        self.bad = {
            name: {CUT, NO_IMAGE} | ({RAISES, CRASHES, HANGS} if "own" in name else set())
            for name in self.sources
        }

    @staticmethod
    def steps(library):
        return [library.CenterCrop(CROP), library.Resize(SIZE), library.RandomHorizontalFlip()]

    def loader(self, name, isolation, workers, on_error, seed):
        return rf.Loader(
            self.sources[name],
            [] if name == "own" else self.steps(T),
            batch_size=BATCH,
            shuffle=True,
            seed=seed,
            workers=workers,
            isolation=isolation,
            on_error=on_error,
            max_errors=COUNT,
            **({} if isolation == "thread" else {"timeout_s": TIMEOUT_S}),
        )

    def drop_in(self, name, sampler, workers, on_error, seed):
        from recfeed.compat.torch import DataLoader

        return DataLoader(
            self.sources[name],
            batch_size=BATCH,
            sampler=sampler,
            num_workers=workers,
            persistent_workers=seed % 2 == 0,
            timeout=TIMEOUT_S if "own" in name else 0,
            on_error=on_error,
            max_errors=COUNT,
        )

    def checked(self, batch):
        """The batch's indices, once every sample has been found to be the one that it claims."""
        images, targets = batch
        images = np.asarray(images)
        indices = getattr(batch, "indices", targets).tolist()
        for index, image, target in zip(indices, images, targets, strict=True):
            pixels = image if image.dtype == np.uint8 else image * 255
            is_mirrored = np.abs(pixels - self.pixels[index]).max() > 1.01
            if is_mirrored:
                assert np.abs(pixels[..., ::-1] - self.pixels[index]).max() <= 1.01, index
            if isinstance(target, rf.Boxes):
                corners = corners_of(index) / 2
                if is_mirrored:
                    corners[:, ::2] = SIZE[1] - corners[:, 2::-2]
                assert np.array_equal(target.xyxy, corners), index
                assert (target.labels == index).all(), index
            else:
                assert target == index, (target, index)
        return indices
