"""Fine-tune GluonCV's ssd_512_resnet50_v1_custom at 600 x 600, as a torch network on timm.

    python examples/ssd_resnet50.py train.rec val.rec --classes cat dog

The records are those of GluonCV's RecordFileDetection, and the data code is GluonCV's own, with the
imports changed. The backbone has ImageNet's weights, and the rest of the network starts afresh.
"""

import argparse
import itertools

import timm
import torch
from finetune_ssd import multibox_loss
from torch import nn

from recfeed.compat import gluoncv as gcv
from recfeed.compat.gluoncv.data.batchify import Pad, Stack, Tuple
from recfeed.compat.gluoncv.data.transforms.presets import ssd
from recfeed.compat.mxnet import gluon
from recfeed.detection import VOCMeanAP, decode_ssd, ssd_anchors, ssd_feature_maps

MODEL, SIZE = "ssd_512_resnet50_v1_custom", 600
EXTRA_CHANNELS = (512, 512, 256, 256)


def halving(inputs, outputs):
    return nn.Sequential(
        *(nn.Conv2d(inputs, outputs, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()),
        *(nn.Conv2d(outputs, outputs, 3, 2, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()),
    )


class SSD(nn.Module):
    """Predicts from the ResNet's last two stages, and from four further maps of half the size."""

    def __init__(self, num_classes):
        super().__init__()
        self.maps = ssd_feature_maps(MODEL, SIZE, SIZE)  # 38, 19, 10, 5, 3 and 2 cells a side
        self.backbone = timm.create_model(
            "resnet50.a1_in1k", pretrained=True, features_only=True, out_indices=(3, 4)
        )
        channels = [*self.backbone.feature_info.channels(), *EXTRA_CHANNELS]
        self.extras = nn.ModuleList(itertools.starmap(halving, itertools.pairwise(channels[1:])))
        self.heads = nn.ModuleList(
            nn.Conv2d(inputs, own.anchors_per_cell * (4 + 1 + num_classes), 3, padding=1)
            for inputs, own in zip(channels, self.maps, strict=True)
        )

    def forward(self, images):
        """For each anchor, the logits of the background and of each class, and four offsets."""
        features, outputs = list(self.backbone(images)), []
        for extra in self.extras:
            features.append(extra(features[-1]))
        for head, x, (rows, columns, anchors) in zip(self.heads, features, self.maps, strict=True):
            cells = head(x).permute(0, 2, 3, 1)  # the anchors' order: rows, columns, shapes
            assert cells.shape[1:3] == (rows, columns)
            outputs.append(cells.reshape(len(images), rows * columns * anchors, -1))
        output = torch.cat(outputs, 1)
        return output[..., 4:], output[..., :4]


def loaders(options, anchors):
    train, val = map(gcv.data.RecordFileDetection, (options.train, options.val))
    train_data = gluon.data.DataLoader(
        train.transform(ssd.SSDDefaultTrainTransform(SIZE, SIZE, anchors)),
        options.batch_size,
        shuffle=True,
        batchify_fn=Tuple(Stack(), Stack(), Stack()),
        last_batch="rollover",
        num_workers=options.workers,
    )
    val_data = gluon.data.DataLoader(
        val.transform(ssd.SSDDefaultValTransform(SIZE, SIZE)),
        options.batch_size,
        batchify_fn=Tuple(Stack(), Pad(pad_val=-1)),
        num_workers=options.workers,
    )
    return train_data, val_data


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("train", help="a .rec with boxes, to learn from")
    parser.add_argument("val", help="another, to score")
    parser.add_argument("--classes", nargs="+", required=True, help="their names, in order")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--lr", type=float, default=3e-4)
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--out", default="ssd_resnet50.pt", help="for the weights")
    options = parser.parse_args()

    gcv.utils.random.seed(0)
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model, anchors = SSD(len(options.classes)).to(device), ssd_anchors(MODEL, SIZE, SIZE)
    print(f"{len(anchors):,} anchors on the maps {[tuple(own) for own in model.maps]}")
    train_data, val_data = loaders(options, anchors)

    optimizer = torch.optim.AdamW(model.parameters(), options.lr)
    for epoch in range(options.epochs):
        losses = []
        for batch in train_data:
            images, cls_targets, box_targets = (torch.from_numpy(x).to(device) for x in batch)
            # GluonCV's class targets are float32, and cross_entropy needs integers.
            loss = multibox_loss(*model(images), cls_targets.long(), box_targets)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        print(f"epoch {epoch}: loss {torch.tensor(losses).mean():.3f}", flush=True)
    torch.save(model.state_dict(), options.out)

    metric = VOCMeanAP(options.classes, voc07=True)
    with torch.inference_mode():
        for images, labels in val_data:
            logits, offsets = model.eval()(torch.from_numpy(images).to(device))
            metric.update(decode_ssd(logits, offsets, anchors, clip_to=(SIZE, SIZE)), labels)
    print(f"mAP: {metric.compute():.3f}")


if __name__ == "__main__":
    main()
