"""Train a tiny text-to-image denoiser on SDXL's input pipeline.

    python diffusion_buckets.py photos

Each image in the folder has its caption in a `.txt` file beside it. Every batch has the size of
one aspect bucket, and the model is told each image's original size, crop corner and target size.
`make_loader` and `time_ids` stay as they are for diffusers' UNet, which takes the latter as
`added_cond_kwargs["time_ids"]`.
"""

import argparse
import zlib

import torch
from torch import nn

import recfeed as rf
from recfeed import transforms as T

WORDS, TOKENS = 4096, 16


def aspect_buckets(side):
    """Sizes with about the area of that square, in steps of a sixteenth of its side."""
    step = max(side // 16, 1)
    heights = range(side // 2, side + 1, step)
    wide = [(height, side * side // height // step * step) for height in heights]
    return sorted({*wide, *((width, height) for height, width in wide)})


def tokenize(captions):
    """Stands in for a text encoder's tokeniser. The loader calls it once for each batch."""
    rows = [[1 + zlib.crc32(w.encode()) % (WORDS - 1) for w in text.split()] for text in captions]
    return torch.tensor([(row + [0] * TOKENS)[:TOKENS] for row in rows])


def make_loader(folder, side, batch_size):
    source = rf.Images(folder)
    return rf.Loader(
        source,
        [T.ResizeToBucket(crop="random"), T.RandomHorizontalFlip(), T.Normalize(0.5, 0.5)],
        sampler=rf.samplers.AspectBuckets(source, aspect_buckets(side), batch_size),
        batch_size=None,
        fields={
            "pixel_values": "image",
            "input_ids": ("txt", tokenize),
            "original_size": "original_size",
            "crop_top_left": "crop_top_left",
        },
        output="torch",
        on_error="replace",
    )


def time_ids(batch):
    """SDXL's six numbers for each image: its original size, crop corner and target size."""
    images = batch["pixel_values"]
    target_size = torch.tensor(images.shape[2:]).expand(len(images), 2)
    return torch.cat([batch["original_size"], batch["crop_top_left"], target_size], 1).float()


class Denoiser(nn.Module):
    """Predicts the noise in an image of any size."""

    def __init__(self, width=16):
        super().__init__()
        self.text = nn.EmbeddingBag(WORDS, width, padding_idx=0)
        self.numbers = nn.Linear(7, width)
        self.first = nn.Conv2d(3, width, 3, padding=1)
        self.last = nn.Conv2d(width, 3, 3, padding=1)

    def forward(self, noisy, level, input_ids, time_ids):
        numbers = torch.cat([level[:, None], time_ids.log1p() / 8], 1)
        condition = self.text(input_ids) + self.numbers(numbers)
        return self.last(nn.functional.silu(self.first(noisy) + condition[:, :, None, None]))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    parser.add_argument("--side", type=int, default=1024, help="of the square bucket")
    parser.add_argument("--batch-size", type=int, default=4)
    parser.add_argument("--epochs", type=int, default=10)
    args = parser.parse_args()

    torch.manual_seed(0)
    loader, model = make_loader(args.folder, args.side, args.batch_size), Denoiser()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-2)
    for epoch in range(args.epochs):
        losses, sizes = [], set()
        for batch in loader:
            images = batch["pixel_values"]
            noise, level = torch.randn_like(images), torch.rand(len(images))
            noisy = images.lerp(noise, level[:, None, None, None])
            predicted = model(noisy, level, batch["input_ids"], time_ids(batch))
            loss = nn.functional.mse_loss(predicted, noise)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
            sizes.add(images.shape[2:])
        print(f"epoch {epoch}: {len(sizes)} buckets, loss {sum(losses) / len(losses):.3f}")
    for error in loader.errors:
        print(f"left out: {error}")
    print(f"planned in Python: {loader.stats()['planned_in_python']}")


if __name__ == "__main__":
    main()
