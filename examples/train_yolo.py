"""Train Ultralytics' YOLO on a data.yaml with its default augmentation, and score it.

    python train_yolo.py data.yaml

The model and the loss are Ultralytics' own, which is under the AGPL.
"""

import argparse

import torch
from ultralytics.cfg import get_cfg
from ultralytics.nn.tasks import DetectionModel
from ultralytics.utils.nms import non_max_suppression

import recfeed as rf
from recfeed import transforms as T


def training_steps(size, mosaic):
    return [
        T.Mosaic(size) if mosaic else T.Letterbox(size),
        T.RandomAffine(0, (0.1, 0.1), (0.5, 1.5), interpolation="bilinear", fill=114, size=size),
        T.FilterObjects(),
        T.RandomHSV(),
        T.RandomHorizontalFlip(),
    ]


@torch.no_grad()
def mean_ap(model, source, args, device):
    """At an IoU of 0.5, on batches that are padded only to their own rectangle."""
    sampler = rf.samplers.RectangularBatches(source, args.size, args.batch_size)
    steps = [T.Letterbox(args.size, stride=32)]
    metric = rf.detection.VOCMeanAP(source.classes)
    for images, targets in rf.Loader(
        source, steps, sampler=sampler, batch_size=None, output="torch"
    ):
        found = non_max_suppression(model.eval()(images.to(device)), 0.001, 0.7, max_time_img=1)
        metric.update([(own[:, :4], own[:, 5], own[:, 4]) for own in found], targets)
    return metric.compute()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--model", default="yolov8n.yaml")
    parser.add_argument("--size", type=int, default=640)
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--epochs", type=int, default=100)
    parser.add_argument("--close-mosaic", type=int, default=10, help="the last epochs have none")
    args = parser.parse_args()

    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    train, val = (rf.YOLO(args.data, split=split) for split in ("train", "val"))
    steps = training_steps(args.size, mosaic=True)
    options = {"collate": "yolo", "dtype": "uint8", "output": "torch"}
    loader = rf.Loader(train, steps, batch_size=args.batch_size, shuffle=True, **options)
    model = DetectionModel(args.model, nc=len(train.classes), verbose=False).to(device)
    model.args = get_cfg()  # the weights of the loss's parts
    optimiser = torch.optim.AdamW(model.parameters(), 2e-3)
    in_python = 0
    for epoch in range(args.epochs):
        if epoch == max(args.epochs - args.close_mosaic, 0):
            in_python += loader.stats()["planned_in_python"]
            loader = loader.replace(steps=training_steps(args.size, mosaic=False))
        total = objects = 0
        for batch in loader:
            batch = {key: value.to(device) for key, value in batch.items()}
            loss = model(batch | {"img": batch["img"] / 255})[0].sum()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            total, objects = total + loss.item(), objects + len(batch["cls"])
        print(f"epoch {epoch}: loss {total / len(train):.3f}, {objects} objects")
    print(f"mAP {mean_ap(model, val, args, device):.3f}")
    print(f"planned in Python: {in_python + loader.stats()['planned_in_python']}")


if __name__ == "__main__":
    main()
