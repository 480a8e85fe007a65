"""Train a small vision transformer without labels, by DINO's 2 global and 8 local crops.

    python train_dino.py photos

All ten crops come from one read of the file, and those that overlap share its decoding.
"""

import argparse
import copy

import timm
import torch
from torch import nn

import recfeed as rf
from recfeed import transforms as T

PROTOTYPES = 1024


def crop(size, scale, blur, solarize=0.0):
    return [
        T.RandomResizedCrop(size, scale=scale, interpolation="bicubic"),
        T.RandomHorizontalFlip(),
        T.RandomApply([T.ColorJitter(0.4, 0.4, 0.2, 0.1)], p=0.8),
        T.RandomGrayscale(0.2),
        T.RandomApply([T.PillowBlur((0.1, 2.0))], p=blur),
        T.RandomSolarize(128, p=solarize),
    ]


def make_loader(data, global_size, local_size, batch_size):
    views = T.Views(
        crop(global_size, (0.4, 1.0), blur=1.0),
        crop(global_size, (0.4, 1.0), blur=0.1, solarize=0.2),
        *[crop(local_size, (0.05, 0.4), blur=0.5)] * 8,
    )
    steps = [views, T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD)]
    options = {"shuffle": True, "last_batch": "discard", "fields": ["image"], "output": "torch"}
    return rf.Loader(rf.open(data), steps, batch_size=batch_size, **options)


class Network(nn.Module):
    """Scores an image against each prototype, by their cosine."""

    def __init__(self, name):
        super().__init__()
        self.backbone = timm.create_model(name, num_classes=64, dynamic_img_size=True)
        self.prototypes = nn.Parameter(torch.randn(PROTOTYPES, 64))

    def forward(self, views):
        """Views of one size go through together. Returns (views, batch, prototypes)."""
        features = nn.functional.normalize(self.backbone(torch.cat(views)))
        return (features @ nn.functional.normalize(self.prototypes).T).unflatten(
            0, (len(views), -1)
        )


def dino_loss(student_scores, teacher_scores):
    """Each view learns what the teacher makes of every other global view."""
    targets, logs = (teacher_scores / 0.04).softmax(-1), (student_scores / 0.1).log_softmax(-1)
    pairs = -torch.einsum("tbp,sbp->ts", targets, logs) / targets.shape[1]
    return pairs[~torch.eye(*pairs.shape, dtype=torch.bool)].mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="anything that rf.open takes")
    parser.add_argument("--model", default="vit_small_patch16_224", help="one of timm's")
    parser.add_argument("--sizes", type=int, nargs=2, default=(224, 96), help="global and local")
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--epochs", type=int, default=10)
    args = parser.parse_args()

    torch.manual_seed(0)
    loader, student = make_loader(args.data, *args.sizes, args.batch_size), Network(args.model)
    teacher, centre = copy.deepcopy(student).requires_grad_(False), torch.zeros(PROTOTYPES)
    optimizer = torch.optim.AdamW(student.parameters(), 5e-4)
    for epoch in range(args.epochs):
        total = 0.0
        for batch in loader:
            large, small = batch["image"][:2], batch["image"][2:]
            taught = teacher(large)
            loss = dino_loss(torch.cat([student(large), student(small)]), taught - centre)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            centre.lerp_(taught.mean((0, 1)), 0.1)
            for slow, fast in zip(teacher.parameters(), student.parameters(), strict=True):
                slow.lerp_(fast.detach(), 0.004)
            total += loss.item()
        print(f"epoch {epoch}: loss {total / len(loader):.3f}")
    print(f"planned in Python: {loader.stats()['planned_in_python']}")


if __name__ == "__main__":
    main()
