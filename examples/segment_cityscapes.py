"""Train a small segmentation network on Cityscapes, with mmsegmentation's recipe.

    python segment_cityscapes.py cityscapes

The folder has `leftImg8bit` and `gtFine`, as the data set's two archives unpack.
"""

import argparse

import torch
from torch import nn

import recfeed as rf
from recfeed import transforms as T

# The 19 classes that the benchmark scores, by their values in the labelIds files.
CLASSES = {
    7: "road", 8: "sidewalk", 11: "building", 12: "wall", 13: "fence", 17: "pole",
    19: "traffic light", 20: "traffic sign", 21: "vegetation", 22: "terrain", 23: "sky",
    24: "person", 25: "rider", 26: "car", 27: "truck", 28: "bus", 31: "train",
    32: "motorcycle", 33: "bicycle",
}  # fmt: skip
IGNORED = 255


def open_split(root, split):
    return rf.Paired(
        f"{root}/leftImg8bit/{split}/**/*_leftImg8bit.png",
        masks=f"{root}/gtFine/{split}/**/*_gtFine_labelIds.png",
        remap={value: number for number, value in enumerate(CLASSES)},
        mask_fill=IGNORED,
        classes=CLASSES.values(),
    )


def make_loaders(root, height, batch_size):
    normalize = T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD)
    steps = [
        T.ScaleJitter((2 * height, height), (0.5, 2.0)),  # width and height
        T.RandomCrop((height // 2, height), pad_if_needed=True, max_class_share=0.75),
        T.RandomHorizontalFlip(),
        T.RandomPhotometricDistort(),
        normalize,
    ]
    train, val = open_split(root, "train"), open_split(root, "val")
    return (
        rf.Loader(train, steps, batch_size=batch_size, shuffle=True, output="torch"),
        rf.Loader(val, [normalize], batch_size=1, output="torch"),
    )


class Network(nn.Sequential):
    def __init__(self, width=32):
        super().__init__()
        for inputs, stride, dilation in (3, 2, 1), (width, 1, 1), (width, 1, 2):
            self.append(nn.Conv2d(inputs, width, 3, stride, dilation, dilation))
            self.extend([nn.BatchNorm2d(width), nn.ReLU()])
        self.append(nn.Conv2d(width, len(CLASSES), 1))

    def forward(self, images):
        return nn.functional.interpolate(super().forward(images), images.shape[2:], mode="bilinear")


@torch.no_grad()
def mean_iou(model, loader):
    """Over the classes that the masks show."""
    count = len(CLASSES)
    confusion = torch.zeros(count, count)
    for images, masks in loader:
        pairs = (count * masks + model(images).argmax(1))[masks != IGNORED]
        confusion += pairs.bincount(minlength=count * count).view(count, count)
    union = confusion.sum(0) + confusion.sum(1) - confusion.diag()
    return (confusion.diag() / union)[confusion.sum(1) > 0].mean().item()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="the folder that has leftImg8bit and gtFine")
    parser.add_argument("--height", type=int, default=1024, help="of the images")
    parser.add_argument("--batch-size", type=int, default=4)
    parser.add_argument("--epochs", type=int, default=10)
    args = parser.parse_args()

    torch.manual_seed(0)
    (train, val), model = make_loaders(args.data, args.height, args.batch_size), Network()
    optimizer = torch.optim.AdamW(model.parameters(), 5e-3)
    for epoch in range(args.epochs):
        model.train()
        for images, masks in train:
            loss = nn.functional.cross_entropy(model(images), masks, ignore_index=IGNORED)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch}: mean IoU {mean_iou(model.eval(), val):.3f}")
    print(f"planned in Python: {train.stats()['planned_in_python']}")


if __name__ == "__main__":
    main()
