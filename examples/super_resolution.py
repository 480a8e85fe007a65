"""Train a small network to enlarge pictures 4 times, on patches as EDSR and ESRGAN take them.

    python super_resolution.py 'DIV2K_train_LR_bicubic/X4/*x4.png' 'DIV2K_train_HR/*.png'

From the second epoch on, only the rows of a large PNG that a patch needs are decoded.
"""

import argparse

import torch
from torch import nn

import recfeed as rf
from recfeed import transforms as T

SCALE = 4


class Network(nn.Sequential):
    """Predicts what nearest neighbours lack."""

    def __init__(self, width=32):
        super().__init__(
            nn.Conv2d(3, width, 5, padding=2, padding_mode="replicate"),
            nn.PReLU(),
            nn.Conv2d(width, 3 * SCALE**2, 3, padding=1, padding_mode="replicate"),
            nn.PixelShuffle(SCALE),
        )

    def forward(self, small):
        return nn.functional.interpolate(small, scale_factor=SCALE) + super().forward(small - 0.5)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("small", help="a folder or a glob of the small pictures")
    parser.add_argument("large", help="the same for the large ones")
    parser.add_argument("--patch", type=int, default=48, help="its side in the small pictures")
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--epochs", type=int, default=10)
    args = parser.parse_args()

    source = rf.Paired(args.small, targets=args.large)
    steps = [T.RandomCrop(args.patch), T.RandomHorizontalFlip(), T.RandomRotate90()]
    loader = rf.Loader(source, steps, batch_size=args.batch_size, shuffle=True, output="torch")

    torch.manual_seed(0)
    model = Network()
    optimizer = torch.optim.Adam(model.parameters(), 2e-3)
    for epoch in range(args.epochs):
        errors = torch.zeros(2)
        for small, large in loader:
            enlarged, plain = model(small), nn.functional.interpolate(small, scale_factor=SCALE)
            optimizer.zero_grad()
            nn.functional.l1_loss(enlarged, large).backward()
            optimizer.step()
            errors += torch.stack(
                [(own - large).square().mean() for own in (enlarged.detach(), plain)]
            )
        ours, nearest = -10 * (errors / len(loader)).log10()
        print(f"epoch {epoch}: PSNR {ours:.2f} dB, and {nearest:.2f} dB by nearest neighbours")
    print(f"planned in Python: {loader.stats()['planned_in_python']}")


if __name__ == "__main__":
    main()
