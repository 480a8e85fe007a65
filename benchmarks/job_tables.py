"""Training from the files of Hugging Face's `datasets`, beside `datasets` itself and a .rec.

The peer reads the Arrow files that `datasets` converts Parquet to. It is not charged for that.
"""

import functools

import recfeed as rf
from jobs import Job
from recfeed import transforms as T

IMAGES, SHARDS, BATCH = 2400, 4, 64
MEAN, STD = T.IMAGENET_MEAN, T.IMAGENET_STD


def write(folder, photos):
    import datasets
    import pyarrow.parquet as pq

    # A number at the end makes each copy of a photo different, or Parquet would store it once.
    images = [photos[n % len(photos)].read_bytes() + b"%d" % n for n in range(IMAGES)]
    labels = [n % 100 for n in range(IMAGES)]
    features = {"image": datasets.Image(), "label": datasets.ClassLabel(num_classes=100)}
    cells = [{"bytes": image, "path": f"{n}.jpg"} for n, image in enumerate(images)]
    data = datasets.Dataset.from_dict(
        {"image": cells, "label": labels}, datasets.Features(features)
    )
    data.save_to_disk(folder / "arrow", num_shards=SHARDS)
    for number in range(SHARDS):
        shard, name = data.shard(SHARDS, number), f"train-{number:05}-of-{SHARDS:05}.parquet"
        shard.to_parquet(folder / "parquet" / name)
        (folder / "snappy").mkdir(exist_ok=True)
        # As `datasets` wrote from 2023 to 2025: each 100 rows are one dictionary page.
        table = shard.with_format("arrow")[:].combine_chunks()
        options = {"compression": "snappy", "data_page_version": "1.0"}
        pq.write_table(table, folder / "snappy" / name, row_group_size=100, **options)
    with rf.RecordWriter(folder / "train.rec") as writer:
        for image, label in zip(images, labels, strict=True):
            writer.write(image, label)


def with_datasets(folder, workers):
    import datasets
    import torch
    from torchvision import transforms

    steps = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip()]
    transform = transforms.Compose([*steps, transforms.ToTensor(), transforms.Normalize(MEAN, STD)])

    def transformed(rows):
        images = [transform(image.convert("RGB")) for image in rows["image"]]
        return {"image": images, "label": rows["label"]}

    data = datasets.load_from_disk(folder / "arrow").with_transform(transformed)
    return torch.utils.data.DataLoader(
        data, BATCH, shuffle=True, num_workers=workers, persistent_workers=workers > 0
    )


def with_recfeed(name, folder, workers):
    steps = [T.RandomResizedCrop(224), T.RandomHorizontalFlip(), T.Normalize(MEAN, STD)]
    source = rf.open(folder / name)
    return rf.Loader(source, steps, batch_size=BATCH, shuffle=True, workers=workers, output="torch")


JOBS = {
    "tables": Job(
        write,
        {
            "datasets": with_datasets,
            "Arrow": functools.partial(with_recfeed, "arrow"),
            "new Parquet": functools.partial(with_recfeed, "parquet"),
            "snappy Parquet": functools.partial(with_recfeed, "snappy"),
            ".rec": functools.partial(with_recfeed, "train.rec"),
        },
        IMAGES,
        imports=("datasets", "pyarrow.parquet", "torchvision"),
    )
}
