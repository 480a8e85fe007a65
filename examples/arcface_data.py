"""`get_dataloader` and `load_bin` for InsightFace's arcface_torch, without MXNet or DALI.

Copy this file beside train_v2.py. Import `get_dataloader` from it there, and `load_bin` in
eval/verification.py in place of that file's own, and remove that file's imports of MXNet. Run
alone, this goes through a face set once:

    python examples/arcface_data.py faces_emore

It differs from arcface_torch's loader in these ways:

- Each epoch is a full shuffle, but not the same one.
- The epoch advances by itself. Call `train_loader.set_epoch(start_epoch)` only after loading a
  checkpoint.
- `num_workers` counts threads.
- DALI is not used. `dali_aug` applies the same four changes as often, with torchvision's filters
  and colours.
- With no GPU the batches stay on the CPU. The example has been run only that way.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch

import recfeed as rf
from recfeed import transforms as T
from recfeed.compat import mxnet as mx

SIDE = 112


class FaceLoader(rf.Loader):
    def reset(self):
        """With `dali` set, the training script calls this after each epoch. Nothing is needed."""


def get_dataloader(
    root_dir, local_rank, batch_size, dali=False, dali_aug=False, seed=2048, num_workers=2
):
    """This rank's batches: float32 (n, 3, height, width) from -1 to 1, and int64 identities.

    `root_dir` holds a train.rec or a folder for each identity, or is "synthetic". Batches come on
    GPU `local_rank` if there is one. Each epoch is a new shuffle, without its last short step.
    """
    steps = [T.RandomHorizontalFlip(), T.Normalize([0.5] * 3, [0.5] * 3)]
    if root_dir == "synthetic":
        source = synthetic()
    else:
        is_packed = Path(root_dir, "train.rec").exists()
        source = rf.RecordIO(root_dir, labels="class") if is_packed else rf.ImageFolder(root_dir)
        steps = degradations() * bool(dali and dali_aug) + steps
    return FaceLoader(
        source,
        steps,
        batch_size=batch_size,
        shuffle=True,
        seed=shared_seed() if seed is None else seed,
        shard=True if torch.distributed.is_initialized() else None,
        last_batch="discard",
        output="torch",
        device=f"cuda:{local_rank}" if torch.cuda.is_available() else None,
        workers=num_workers,
    )


def degradations():
    """What `dali_aug` does and how often, but with torchvision's filters and colours."""
    smaller = T.RandomChoice([T.Resize((side, side)) for side in range(SIDE // 2, SIDE * 4 // 5)])
    blur = T.RandomChoice([T.GaussianBlur(3, 0.8), T.GaussianBlur(5, 1.1)])
    return [
        T.RandomApply([smaller, T.Resize((SIDE, SIDE))], p=0.1),
        T.RandomApply([blur], p=0.2),
        T.RandomApply([T.ColorJitter(saturation=(1, 1.2), hue=(0, 20 / 360))], p=0.2),
        T.RandomGrayscale(0.1),
    ]


def synthetic():
    """One picture of noise a million times, for timing a model."""
    noise = np.random.default_rng(0).integers(0, 255, (SIDE, SIDE, 3), np.uint8)
    _, encoded = mx.recordio.unpack(mx.recordio.pack_img((0, 0, 0, 0), noise))
    return rf.Images([encoded], [1]).subset(np.zeros(1_000_000, np.int64))


def shared_seed():
    """The ranks divide one shuffle among them, so all take the first one's seed."""
    seeds = [int(np.random.randint(2**31))]
    if torch.distributed.is_initialized():
        torch.distributed.broadcast_object_list(seeds)
    return seeds[0]


def load_bin(path, image_size):
    """([images, mirrored images], issame). Images are float32 NCHW, RGB, from 0 to 255."""
    pairs = rf.FacePairs(path, exif=False)
    images = torch.empty(len(pairs), 3, *image_size)
    for row, (image, _) in enumerate(pairs):
        if image.shape[1] != image_size[0]:
            # With MXNet's filter, so that accuracies stay comparable with published ones.
            image = mx.image.resize_short(image, image_size[0])
        images[row] = torch.from_numpy(np.asarray(image)).permute(2, 0, 1)
    return [images, images.flip(3)], pairs.targets[::2]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="with train.rec, and perhaps some .bin files")
    parser.add_argument("--batch-size", type=int, default=128)
    given = parser.parse_args()

    with get_dataloader(given.folder, 0, given.batch_size) as loader:
        start = time.perf_counter()
        count = sum(len(labels) for _, labels in loader)
    print(f"{count:,} faces in {time.perf_counter() - start:.1f} s")
    for path in sorted(given.folder.glob("*.bin")):
        _, issame = load_bin(path, (SIDE, SIDE))
        print(f"{path.name}: {len(issame):,} pairs, {sum(issame):,} of them one person")


if __name__ == "__main__":
    main()
