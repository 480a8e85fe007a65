"""recfeed on a GPU beside its peers, and each figure beside its target. About 4 minutes.

Every case runs in a process of its own, and unless it says otherwise ends with normalised float32
batches of 256 on the device. A case that fails or is not installed says so, and the
others go on. The targets are for an H100 with 16 cores.
"""

import argparse
import ctypes
import functools
import io
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from PIL import Image, JpegImagePlugin

import common
import recfeed as rf
from job_detectors import yolo_steps
from recfeed import transforms as T
from workloads import steps_of

BATCH, SIDE = 256, 224
MEAN, STD = T.IMAGENET_MEAN, T.IMAGENET_STD
CASE_LIMIT_S, TOTAL_LIMIT_S = 120, 480

warnings.filterwarnings("ignore", "Seek tables have reached")


def prepare(photos, folder, count):
    """indexed.rec with its .seek file, and the same records as plain.rec without one."""
    files = sorted(p for p in photos.rglob("*") if p.suffix.lower() in (".jpeg", ".jpg"))
    if not files:
        sys.exit(f"{photos} has no JPEGs.")
    with rf.RecordWriter(folder / "plain.rec", overwrite=True) as writer:
        for position, path in zip(range(count), itertools.cycle(files)):
            writer.write(path.read_bytes(), position % 1000)
    for suffix in (".rec", ".idx"):
        os.link(folder / f"plain{suffix}", folder / f"indexed{suffix}")
    command = [sys.executable, "-m", "recfeed", "index", folder / "indexed.rec"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def loader_of(args, workload="train", name="indexed", **options):
    steps = steps_of(workload)
    options = {"workers": args.workers, "output": "torch", "device": "cuda", **options}
    return rf.Loader(
        rf.RecordIO(args.data / f"{name}.rec", exif=False),
        [*steps, T.Normalize(MEAN, STD)],
        batch_size=args.batch,
        shuffle=True,
        last_batch="rollover",
        **options,
    )


def endless(loader):
    while True:
        yield from loader


def rate_of(batches, seconds, group=1, finish=lambda: None):
    """Images a second, over whole groups of batches and until `finish` returns."""
    began, count = time.perf_counter(), 0
    while time.perf_counter() - began < seconds:
        count += sum(len(next(batches)) for _ in range(group))
    finish()
    return count / (time.perf_counter() - began)


def images_per_s(batches, args, warm_up):
    """`batches` gives images on the device. A round of the workers counts as one."""
    import torch

    first = next(batches)
    assert first.shape == (args.batch, 3, SIDE, SIDE), first.shape
    assert abs(first.mean()) < 1 < 5 * first.std() < 10, "the batch is not normalised"
    for _ in range(warm_up):
        next(batches)
    torch.cuda.synchronize()
    return median(
        rate_of(batches, args.seconds, args.workers, torch.cuda.synchronize) for _ in range(3)
    )


def by_recfeed(args, workload, **options):
    import torch

    torch.zeros(2, device="cuda").std()  # so that torch's own start is not charged
    free_before = torch.cuda.mem_get_info()[0]
    with loader_of(args, workload, **options) as loader:
        with loader_of(
            args, workload, **{**options, "device": None, "isolation": "thread"}
        ) as twin:
            same = torch.equal(next(iter(loader)).images.cpu(), next(iter(twin)).images)
        assert same, "the batch differs from the CPU's"
        rate = images_per_s((images for images, _ in endless(loader)), args, 4 * args.workers)
        stats, used = loader.stats(), free_before - torch.cuda.mem_get_info()[0]
    assert stats["decoded_on_device"], "the kernels were not used"
    size = args.batch * 3 * SIDE * SIDE * 4
    segments = [segment["total_size"] for segment in torch.cuda.memory_snapshot()]
    batches = sum(each for each in segments if size <= each <= size + 2**21)
    return {
        "rate": rate,
        "other_mb": max((used - batches) / 2**20, stats["device_mb"]),
        "note": f"{stats['decoded_on_device'] / stats['samples']:.1%} decoded on the device, "
        f"{1024 * stats['uploaded_mb'] / stats['samples']:.0f} KB uploaded a sample",
    }


def on_cores(args):
    """`train` with no GPU, on more and more workers."""
    rates = {}
    for workers in sorted({min(count, args.workers) for count in (1, 2, 4, 8, args.workers)}):
        with loader_of(args, workers=workers, device=None) as loader:
            batches = (images for images, _ in endless(loader))
            rate_of(batches, 1)
            rates[workers] = rate_of(batches, args.seconds)
    note = "; ".join(f"{rate:,.0f} on {workers}" for workers, rate in rates.items())
    return {"rate": rates[args.workers], "note": note}


def yolo(args):
    """Mosaics of 640 x 640 bytes in batches of 64, from photos that have one box each."""
    records = rf.RecordIO(args.data / "plain.rec", exif=False)
    files = [records.read(index)[0] for index in range(min(2048, len(records)))]
    source = rf.Images(files, [rf.Boxes([[9, 9, 60, 60]], [0]) for _ in files])
    options = {"batch_size": 64, "collate": "yolo", "dtype": "uint8", "output": "torch"}
    rates = []
    for device in None, "cuda":
        with rf.Loader(
            source, yolo_steps(640, 1.0), shuffle=True, device=device, **options
        ) as loader:
            batches = (batch["img"] for batch in endless(loader))
            rate_of(batches, 1)
            rates.append(rate_of(batches, args.seconds))
    return {"rate": rates[1], "note": f"{rates[0]:,.0f} with no GPU"}


def by_torchvision(args):
    """Workers send bytes, and the GPU normalises: the fastest way to use a DataLoader."""
    import torch
    from torchvision.io import decode_image
    from torchvision.transforms import v2

    torch.set_num_threads(1)
    read = common.read_records(args.data / "plain.rec")
    crop = v2.Compose([v2.RandomResizedCrop(SIDE, antialias=True), v2.RandomHorizontalFlip()])
    finish = v2.Compose([v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)])

    class Photos(torch.utils.data.Dataset):
        def __len__(self):
            return 10**7

        def __getitem__(self, index):
            label, jpeg = read(index % args.records)
            encoded = torch.frombuffer(bytearray(jpeg), dtype=torch.uint8)
            return crop(decode_image(encoded, mode="RGB")), label

    loader = torch.utils.data.DataLoader(
        Photos(),
        args.batch,
        num_workers=args.workers,
        pin_memory=True,
        multiprocessing_context="fork",
    )
    batches = (finish(images.to("cuda", non_blocking=True)) for images, _ in loader)
    return {"rate": images_per_s(batches, args, 2 * args.workers)}


def is_baseline(encoded):
    """In colour, and with a common sampling."""
    with Image.open(io.BytesIO(encoded)) as image:
        is_plain = (image.format, image.mode) == ("JPEG", "RGB") and "progressive" not in image.info
        return is_plain and JpegImagePlugin.get_sampling(image) >= 0


def by_nvjpeg(args):
    """The hardware decoder alone, on whole photos that are already in memory."""
    import torch
    from cuda.pathfinder import load_nvidia_dynamic_lib

    torch.zeros(1, device="cuda")
    try:
        import torchvision  # noqa: F401  (its wheels bring a copy)

        maps = Path("/proc/self/maps").read_text().split()
        library = ctypes.CDLL(next(word for word in maps if "libnvjpeg" in word))
    except (ImportError, StopIteration):
        library = ctypes.CDLL(load_nvidia_dynamic_lib("nvjpeg").abs_path)
    hardware, interleaved_rgb, pointer = 3, 5, ctypes.c_void_p
    source = rf.RecordIO(args.data / "plain.rec", exif=False)
    # One file that the hardware cannot decode would fail its whole batch.
    baseline = (i for i in range(len(source)) if is_baseline(source.read(i)[0]))
    chosen = itertools.islice(baseline, args.batch)
    files, sizes = zip(*((source.read(i)[0], source.sizes[i]) for i in chosen))

    class Planes(ctypes.Structure):
        _fields_ = (("channels", pointer * 4), ("pitches", ctypes.c_size_t * 4))

    def call(name, *arguments):
        status = getattr(library, name)(*arguments)
        if status:
            raise RuntimeError(f"{name} gave status {status}")

    def decoder(handle):
        state, stream = pointer(), torch.cuda.Stream()
        call("nvjpegJpegStateCreate", handle, ctypes.byref(state))
        call("nvjpegDecodeBatchedInitialize", handle, state, len(files), 1, interleaved_rgb)
        pixels = [torch.empty((*size, 3), dtype=torch.uint8, device="cuda") for size in sizes]
        images = (Planes * len(files))(*(Planes((p.data_ptr(),), (p.stride(0),)) for p in pixels))
        data = (ctypes.c_char_p * len(files))(*files)
        lengths = (ctypes.c_size_t * len(files))(*map(len, files))

        def decode(seconds):
            began, count = time.perf_counter(), 0
            while time.perf_counter() - began < seconds:
                on = pointer(stream.cuda_stream)
                call("nvjpegDecodeBatched", handle, state, data, lengths, images, on)
                stream.synchronize()
                count += len(pixels)
            return count

        decode(0.2)
        return decode

    rates = {}
    for threads in (1, 4):
        handle = pointer()
        call("nvjpegCreateEx", hardware, None, None, 0, ctypes.byref(handle))
        decoders = [decoder(handle) for _ in range(threads)]
        began = time.perf_counter()
        with ThreadPoolExecutor(threads) as pool:
            count = sum(pool.map(lambda decode: decode(args.seconds), decoders))
        rates[count / (time.perf_counter() - began)] = threads
    return {"rate": max(rates), "note": f"decoding only, {rates[max(rates)]} threads"}


def by_dali(args):
    import torch
    from nvidia import dali
    from nvidia.dali import fn, types
    from nvidia.dali.plugin.pytorch import feed_ndarray

    @dali.pipeline_def(batch_size=args.batch, num_threads=args.workers, device_id=0, seed=1)
    def pipeline():
        rec, idx = (str(args.data / f"plain.{suffix}") for suffix in ("rec", "idx"))
        jpegs, _ = fn.readers.mxnet(path=rec, index_path=idx, random_shuffle=True)
        images = fn.decoders.image_random_crop(
            jpegs, device="mixed", random_area=[0.08, 1], random_aspect_ratio=[3 / 4, 4 / 3]
        )
        return fn.crop_mirror_normalize(
            fn.resize(images, size=[SIDE, SIDE], interp_type=types.INTERP_LINEAR, antialias=True),
            mirror=fn.random.coin_flip(),
            mean=[255 * each for each in MEAN],
            std=[255 * each for each in STD],
            dtype=types.FLOAT,
            output_layout="CHW",
        )

    def batches(pipe):
        pipe.build()
        out = torch.empty((args.batch, 3, SIDE, SIDE), device="cuda")
        while True:
            feed_ndarray(pipe.run()[0].as_tensor(), out, cuda_stream=torch.cuda.current_stream())
            yield out

    return {"rate": images_per_s(batches(pipeline()), args, 8)}


def training(args, name):
    """A model in bfloat16, on one ready-made batch and on a loader with 2 workers, in turn."""
    import torch
    import torchvision

    torch.backends.cudnn.benchmark = True
    vit_small = functools.partial(torchvision.models.VisionTransformer, SIDE, 16, 12, 6, 384, 1536)
    model = {"resnet-50": torchvision.models.resnet50, "vit-s": vit_small}[name]()
    model.to("cuda", memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)

    def rate(batches):
        for step, (images, labels) in zip(range(-args.steps // 5, args.steps), batches):
            if step == 0:  # after a few that use up what was made ahead
                torch.cuda.synchronize()
                began = time.perf_counter()
            with torch.autocast(images.device.type, torch.bfloat16):
                loss = torch.nn.functional.cross_entropy(model(images), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        torch.cuda.synchronize()
        return args.steps * args.batch / (time.perf_counter() - began)

    with loader_of(args, workers=2, layout="channels_last") as loader:
        fed = endless(loader)
        ready = itertools.repeat(next(fed))
        pairs = [(rate(ready), rate(fed)) for _ in range(3)]
    ready_rate, fed_rate = map(median, zip(*pairs))
    return {"rate": fed_rate, "ready": ready_rate, "note": f"{ready_rate:,.0f} on ready-made"}


CASES = {
    "train": functools.partial(by_recfeed, workload="train"),
    "train-processes": functools.partial(by_recfeed, workload="train", isolation="process"),
    "heavy": functools.partial(by_recfeed, workload="heavy"),
    "heavy-processes": functools.partial(by_recfeed, workload="heavy", isolation="process"),
    "first-epoch": functools.partial(by_recfeed, workload="train", name="plain", seek_memory_mb=0),
    "resnet-50": functools.partial(training, name="resnet-50"),
    "vit-s": functools.partial(training, name="vit-s"),
    "yolo": yolo,
    "no-gpu": on_cores,
    "dataloader": by_torchvision,
    "nvjpeg": by_nvjpeg,
    "dali": by_dali,
}


def targets(results):
    """What is measured, its figure or None, and its target."""

    def of(case, key="rate"):
        return results.get(case, {}).get(key)

    def ratio(a, b):
        return a / b if a and b else None

    best_peer = max(filter(None, map(of, ("dataloader", "nvjpeg", "dali"))), default=None)
    memory = max(filter(None, (of(case, "other_mb") for case in ("train", "heavy"))), default=None)
    for how, suffix in (("threads", ""), ("processes", "-processes")):
        yield f"train on {how}, images/s", of(f"train{suffix}"), 150_000
        yield f"train on {how}, times the best peer", ratio(of(f"train{suffix}"), best_peer), 3
        yield f"heavy on {how}, images/s", of(f"heavy{suffix}"), 75_000
    yield "first epoch, images/s", of("first-epoch"), 40_000
    for model in "resnet-50", "vit-s":
        yield f"{model}, share of its rate", ratio(of(model), of(model, "ready")), 0.98
    yield "device memory besides the batches, MB, at most", memory, 1000


def run(case, data, limit_s):
    command = [sys.executable, *sys.argv, "--data", data, "--only", case]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=limit_s)
    except subprocess.TimeoutExpired:
        return {"note": f"not measured: no result within {limit_s:.0f} s"}
    if done.returncode:
        print(done.stderr[-1500:], file=sys.stderr)
        return {"note": f"not measured: {(done.stderr.strip().splitlines() or ['?'])[-1][:150]}"}
    return json.loads(done.stdout.splitlines()[-1])


def parse():
    parser, photos = argparse.ArgumentParser(description=__doc__), os.getenv("RECFEED_PHOTOS")
    parser.add_argument("--photos", type=Path, default=photos, required=photos is None)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--records", type=int, default=8192, help="photos are repeated up to this")
    parser.add_argument("--batch", type=int, default=BATCH)
    parser.add_argument("--workers", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--seconds", type=float, default=3, help="of each of three rounds")
    parser.add_argument("--steps", type=int, default=50, help="of training, in each round")
    parser.add_argument("--data", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--only", help=argparse.SUPPRESS)
    return parser.parse_args()


def main():
    args, results, deadline = parse(), {}, time.monotonic() + TOTAL_LIMIT_S
    if args.only:
        print(json.dumps(CASES[args.only](args)))
        return
    with tempfile.TemporaryDirectory() as folder:
        prepare(args.photos, Path(folder), args.records)
        print("| case | images/s | note |\n|---|--:|---|", flush=True)
        for case in args.cases:
            limit_s = max(min(CASE_LIMIT_S, deadline - time.monotonic()), 1)
            result = results[case] = run(case, folder, limit_s)
            rate = f"{result['rate']:,.0f}" if "rate" in result else ""
            print(f"| {case} | {rate} | {result.get('note', '')} |", flush=True)
    print("\n| measure | figure | target | |\n|---|--:|--:|---|")
    for name, figure, target in targets(results):
        if figure is None:
            print(f"| {name} | | {target:,} | not measured |")
        else:
            is_met = figure <= target if name.endswith("at most") else figure >= target
            shown = f"{figure:,.{0 if target > 100 else 3}f}"
            print(f"| {name} | {shown} | {target:,} | {'met' if is_met else 'MISSED'} |")


if __name__ == "__main__":
    main()
