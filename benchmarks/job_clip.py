"""CLIP's input, in one pass over tars, beside `webdataset` with open_clip's transform.

The tars are as img2dataset writes them: a JPEG of quality 95, a caption and some JSON for each
sample. "clip" keeps the shorter side at 384, and "clip 256" has img2dataset's default, a square
of 256. Both loaders are charged for open_clip's tokeniser, but not for loading its vocabulary.
"""

import functools
import io
import json
import random
import tarfile

from PIL import Image, ImageOps

import recfeed as rf
from jobs import Job
from recfeed import transforms as T

IMAGES, SHARDS, BATCH = 4096, 4, 64
WORDS = (
    "a the of in on with and photo stock image old new red blue white black dog cat house garden "
    "beach city street woman man child holding standing vintage wooden table kitchen sunset"
)


def write(resize, folder, photos):
    images = []
    for path in photos[:IMAGES]:
        resize(Image.open(path).convert("RGB")).save(file := io.BytesIO(), "JPEG", quality=95)
        images.append(file.getvalue())
    rng = random.Random(0)
    for shard in range(SHARDS):
        with tarfile.open(folder / f"{shard:05}.tar", "w") as tar:
            for n in range(shard, IMAGES, SHARDS):
                caption = " ".join(rng.choices(WORDS.split(), k=rng.randint(4, 16)))
                notes = json.dumps({"key": f"{n:09}", "caption": caption, "status": "success"})
                members = {
                    "jpg": images[n % len(images)],
                    "json": notes.encode(),
                    "txt": caption.encode(),
                }
                for ending, content in members.items():
                    info = tarfile.TarInfo(f"{n:09}.{ending}")
                    info.size = len(content)
                    tar.addfile(info, io.BytesIO(content))


def write_384(folder, photos):
    write(lambda image: ImageOps.cover(image, (384, 384)), folder, photos)


def write_256(folder, photos):
    write(lambda image: ImageOps.pad(image, (256, 256), color="white"), folder, photos)


@functools.cache
def tokenizer():
    import open_clip

    return open_clip.SimpleTokenizer()


def with_webdataset(folder, workers):
    import open_clip
    import torch
    import webdataset as wds

    tokenize = tokenizer()
    data = wds.DataPipeline(
        wds.SimpleShardList(sorted(map(str, folder.glob("*.tar")))),
        wds.split_by_worker,
        wds.tarfile_to_samples(),
        wds.shuffle(1000),
        wds.decode("pilrgb"),
        wds.to_tuple("jpg;png;jpeg;webp", "txt"),
        wds.map_tuple(open_clip.image_transform(224, is_train=True), lambda s: tokenize(s)[0]),
        wds.batched(BATCH),
    )
    return torch.utils.data.DataLoader(data, batch_size=None, num_workers=workers)


def with_recfeed(folder, workers):
    from open_clip import OPENAI_DATASET_MEAN, OPENAI_DATASET_STD

    steps = [
        T.RandomResizedCrop(224, scale=(0.9, 1.0), interpolation="bicubic"),
        T.Normalize(OPENAI_DATASET_MEAN, OPENAI_DATASET_STD),
    ]
    options = {"batch_size": BATCH, "shuffle": True, "workers": workers, "output": "torch"}
    fields = {"image": "image", "text": ("txt", tokenizer())}
    return rf.Loader(rf.open(folder), steps, fields=fields, **options)


JOBS = {
    name: Job(
        prepare,
        {"webdataset": with_webdataset, "recfeed": with_recfeed},
        IMAGES,
        imports=("open_clip", "webdataset"),
        one_pass=True,
        set_up=tokenizer,
    )
    for name, prepare in {"clip": write_384, "clip 256": write_256}.items()
}
