"""Depth maps of 16 bits and satellite scenes of four bands, cropped and flipped."""

import functools

import numpy as np

from jobs import Job

IMAGES, BATCH = 64, 8
DEPTH_SIZE, DEPTH_CROP = (720, 1280), (352, 704)
SCENE_SIDE, SCENE_CROP = 1024, (256, 256)


def smooth(photo, height, width):
    """A photo's colours as floats from 0 to 255, with values between the levels."""
    from PIL import Image

    bands = Image.open(photo).convert("RGB").split()
    return np.dstack([band.convert("F").resize((width, height), Image.BILINEAR) for band in bands])


def depth_maps(folder, photos):
    from PIL import Image

    for at in range(IMAGES):
        millimetres = 500 + 30 * smooth(photos[at % len(photos)], *DEPTH_SIZE).mean(axis=2)
        Image.fromarray(millimetres.astype(np.uint16)).save(folder / f"{at:03}.png")


def scenes(folder, photos, **options):
    import tifffile

    for at in range(IMAGES):
        colours = smooth(photos[at % len(photos)], SCENE_SIDE, SCENE_SIDE)
        values = (16 * np.dstack([colours, colours.mean(axis=2)])).astype(np.uint16)
        layout = {"photometric": "minisblack", "planarconfig": "contig"}
        tifffile.imwrite(folder / f"{at:03}.tif", values, **layout, **options)


def tiled_scenes(folder, photos):
    """As in a cloud-optimised GeoTIFF."""
    scenes(folder, photos, compression="zlib", predictor=True, tile=(256, 256))


class Crops:
    def __init__(self, folder, crop):
        self.paths, self.crop = sorted(folder.iterdir()), crop

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        import cv2
        import tifffile
        import torch

        path, (height, width) = self.paths[index], self.crop
        if path.suffix == ".png":
            image = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)[..., None]
        else:
            image = tifffile.imread(path, maxworkers=1)
        top = int(torch.randint(image.shape[0] - height + 1, ()))
        left = int(torch.randint(image.shape[1] - width + 1, ()))
        image = image[top : top + height, left : left + width]
        image = image[:, ::-1] if torch.rand(()) < 0.5 else image
        return torch.from_numpy(np.ascontiguousarray(image.transpose(2, 0, 1), np.float32)), -1


def torch_loader(crop, folder, workers):
    import torch

    return torch.utils.data.DataLoader(
        Crops(folder, crop),
        BATCH,
        shuffle=True,
        num_workers=workers,
        persistent_workers=workers > 0,
    )


def recfeed_loader(crop, folder, workers):
    import recfeed as rf
    from recfeed import transforms as T

    source, steps = rf.Images(folder, mode="stored"), [T.RandomCrop(crop), T.RandomHorizontalFlip()]
    return rf.Loader(source, steps, batch_size=BATCH, shuffle=True, workers=workers, output="torch")


def job(prepare, peer, crop):
    loaders = {peer: torch_loader, "recfeed": recfeed_loader}
    contenders = {name: functools.partial(loader, crop) for name, loader in loaders.items()}
    return Job(prepare, contenders, IMAGES, ("cv2", "tifffile", "imagecodecs"))


JOBS = {
    "depth": job(depth_maps, "opencv", DEPTH_CROP),
    "bands": job(tiled_scenes, "tifffile", SCENE_CROP),
    "bands-uncompressed": job(scenes, "tifffile", SCENE_CROP),
}
