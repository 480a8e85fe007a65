"""torchvision's transforms v2 in a DataLoader.

It works on uint8 tensors, as its docs advise, or on PIL images with the variant `pil`. With the
variant `torchcodec`, that library decodes.
"""

import io

import PIL.Image
import torch
import torchvision
from torchvision import tv_tensors
from torchvision.transforms import v2

import common
import torch_loader

PCA = torch.from_numpy(common.PCA) / 255


def pca_noise(image):
    return image.add_((PCA @ (0.2 * torch.randn(3))).view(3, 1, 1))


def loader(job):
    pil = job.variant == "pil"
    read = common.read_records(job.rec)
    train = [v2.RandomResizedCrop(224, antialias=True), v2.RandomHorizontalFlip()]
    steps = {
        "train": train,
        "val": [v2.Resize(256, antialias=True), v2.CenterCrop(224)],
        "heavy": [
            *train,
            v2.RandomAffine(25, shear=11.3, interpolation=v2.InterpolationMode.BILINEAR),
            v2.ColorJitter(0.2, 0.2, 0.2),
        ],
        "faces": [v2.RandomHorizontalFlip()],
        # The preset of torchvision's detection reference, and the resize that its model would do.
        "ssd": [
            v2.RandomPhotometricDistort(),
            v2.RandomZoomOut(fill={tv_tensors.Image: common.SSD_FILL, "others": 0}),
            v2.RandomIoUCrop(),
            v2.RandomHorizontalFlip(),
            v2.Resize((512, 512), antialias=True),
            v2.SanitizeBoundingBoxes(),
        ],
    }[job.workload]
    transform = v2.Compose(
        steps
        + [v2.PILToTensor()] * pil
        + [v2.ToDtype(torch.float32, scale=True)]
        + [pca_noise] * (job.workload == "heavy")
        + [v2.Normalize(job.mean, job.std, inplace=True)]
    )

    def load(i):
        label, jpeg = read(i)
        if pil:
            image = PIL.Image.open(io.BytesIO(jpeg))
            image = image if image.mode == "RGB" else image.convert("RGB")
        elif job.variant == "torchcodec":
            from torchcodec.decoders import decode_jpeg

            image = decode_jpeg(jpeg)
        else:
            image = torchvision.io.decode_image(
                torch.frombuffer(bytearray(jpeg), dtype=torch.uint8), mode="RGB"
            )
        if job.workload != "ssd":
            return transform(image), label
        size, rows = image.shape[1:], torch.tensor(label)
        xyxy = rows[:, 1:5] * torch.tensor(size[::-1] * 2)
        boxes = tv_tensors.BoundingBoxes(xyxy, format="XYXY", canvas_size=size)
        target = {"boxes": boxes, "labels": rows[:, 0].long()}
        image, target = transform(tv_tensors.Image(image), target)
        # As arrays, since each small tensor would cross to the parent through a file of its own.
        return image.as_subclass(torch.Tensor), {key: v.numpy() for key, v in target.items()}

    return torch_loader.batches(job, load)


common.main(loader, list(common.SIDE))
