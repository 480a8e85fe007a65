"""Compare recfeed.compat.mxnet with a real MXNet 1.9.1, which `setup.sh mxnet` installs.

recfeed writes the records. Both then run this file's `results` on them, for seeded random settings
that have no randomness of their own, and the random array programs of mxnet_arrays.py. The exit
status is 1 if any result is out of bounds.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np

# In levels: the largest difference, and the largest mean of one case.
BOUNDS = {"exact": (1e-5, 1e-5), "resize": (1, 1), "affine": (6, 0.3), "rotate": (0.0255, 0.0255)}
COUNT = 23


def write_records(mx, folder):
    from PIL import Image

    rng = np.random.default_rng(0)
    for name, channels, ending in (("jpeg", 3, ".jpg"), ("png", 3, ".png"), ("alpha", 4, ".png")):
        with mx.recordio.MXIndexedRecordIO(
            folder / f"{name}.idx", folder / f"{name}.rec", "w"
        ) as writer:
            for key in range(COUNT):
                coarse = Image.fromarray(rng.integers(256, size=(7, 7, channels), dtype=np.uint8))
                image = np.asarray(coarse.resize(rng.integers(40, 130, 2).tolist()))
                image = image + rng.normal(0, 6, image.shape)
                # This id holds the magic word, so every record is split.
                header = (0, key, key, 0xCED7230A)
                writer.write_idx(key, mx.recordio.pack_img(header, image, img_fmt=ending))
    lines = [f"{key}\t{key / 2}\t{-key}\t7\t{key}.jpg\n" for key in range(COUNT)]
    (folder / "labels.lst").write_text("".join(lines))
    mx.io.ImageRecordIter(
        path_imgrec=folder / "png.rec",
        data_shape=(3, 24, 30),
        batch_size=1,
        mean_img=folder / "mean.bin",
    )


def iterator_case(rng):
    def maybe(chance, **keywords):
        if rng.random() < chance:
            case.update(keywords)

    name = rng.choice(["jpeg", "jpeg", "png", "alpha"])
    channels = rng.choice([1, 3, 3, 4 if name == "alpha" else 3])
    sides = [rng.randint(8, rng.choice([40, 100])) for _ in range(2)]
    case = {
        "path_imgrec": f"{name}.rec",
        "data_shape": [channels, *sides],
        "batch_size": rng.randint(1, 4),
    }
    parts, scale, ratio = (
        rng.randint(1, 3),
        round(rng.uniform(0.6, 1.5), 2),
        round(rng.uniform(0.6, 1.5), 2),
    )
    maybe(0.5, path_imgidx=f"{name}.idx")
    maybe(0.5, num_parts=parts, part_index=rng.randrange(parts))
    maybe(0.2, path_imglist="labels.lst", label_width=rng.randint(1, 3))
    maybe(0.4, resize=rng.randint(40, 120))
    maybe(0.15, rotate=rng.randint(1, 359))
    maybe(0.05, rotate_list=str(rng.randint(-90, 90)))
    maybe(0.1, min_random_scale=scale, max_random_scale=scale)
    maybe(0.1, min_aspect_ratio=ratio, max_aspect_ratio=ratio)
    maybe(0.05, min_img_size=rng.randint(50, 70), max_img_size=rng.randint(70, 90))
    warps = any(key.startswith(("rotate", "min_")) for key in case)
    maybe(0.5, inter_method=rng.choice([1, 2, 3, 4, 9] + [0] * (not warps)))
    maybe(0.3, pad=rng.randint(1, 30))
    maybe(0.5, fill_value=rng.randrange(256))
    maybe(0.2, **dict.fromkeys(["min_crop_size", "max_crop_size"], rng.randint(8, 23)))
    maybe(0.3, mirror=True)
    maybe(0.3, dtype=rng.choice(["uint8", "int8"]))
    maybe(0.5, **{f"mean_{c}": round(rng.uniform(50, 150), 2) for c in "rgba"})
    maybe(0.5, **{f"std_{c}": round(rng.uniform(1, 70), 2) for c in "rgba"})
    maybe(0.3, scale=round(rng.uniform(0.1, 1), 3))
    maybe(0.1, mean_img="mean.bin", data_shape=[3, 24, 30])
    resizes = "resize" in case or "min_crop_size" in case or max(case["data_shape"]) > 40
    return {"bound": "affine" if warps else "resize" if resizes else "exact", "keywords": case}


def gluon_case(rng):
    size, method = [rng.randint(8, 150) for _ in range(2)], rng.randrange(5)
    geometry = rng.choice(
        [
            ["Resize", [size, False, method]],
            ["Resize", [size[0], True, method]],
            ["CenterCrop", [size, rng.choice([method, 9])]],
            ["CropResize", [rng.randrange(9), rng.randrange(9), 31, 20, size, method]],
        ]
    )
    chain = [["Cast", []]] * (rng.random() < 0.3) + [geometry, ["ToTensor", []]]
    if rng.random() < 0.25:
        zoom = rng.choice([[], [True], [False, True]])
        chain = [["ToTensor", []], ["Rotate", [rng.uniform(-180, 180), *zoom]]]
    bound = "rotate" if chain[-1][0] == "Rotate" else "resize"
    return {
        "bound": bound,
        "chain": chain,
        "rec": rng.choice(["jpeg", "png", "alpha"]),
        "flag": rng.randrange(2),
    }


def results(mx, case):
    """Pixels in levels, and all that must be equal."""
    pixels, facts = [], []
    if "chain" in case:
        vision = mx.gluon.data.vision
        chain = [
            getattr(vision.transforms, kind)(
                *(tuple(a) if isinstance(a, list) else a for a in given)
            )
            for kind, given in case["chain"]
        ]
        dataset = vision.ImageRecordDataset(case["rec"] + ".rec", case["flag"])
        dataset = dataset.transform_first(vision.transforms.Compose(chain)).take(6)
        for images, labels in mx.gluon.data.DataLoader(dataset, 1):
            pixels.append(images.asnumpy().ravel() * 255.0)
            facts += [*images.shape, labels.asnumpy().itemsize, labels.asscalar()]
        return np.concatenate(pixels), np.array(facts, float)
    keywords = case["keywords"]
    # With fewer buffers MXNet reports stale pads.
    batches = mx.io.ImageRecordIter(**keywords, prefetch_buffer=100, verbose=False)
    for _ in range(2):
        for batch in batches:
            images = batch.data[0].asnumpy().astype(float)
            for channel, name in enumerate("rgba"[: images.shape[1]] * ("dtype" not in keywords)):
                images[:, channel] *= keywords.get(f"std_{name}", 1) / keywords.get("scale", 1)
            pixels.append(images.ravel())
            facts += [*images.shape, batch.pad, *batch.label[0].asnumpy().ravel()]
        batches.reset()
    return np.concatenate(pixels), np.array(facts, float)


def as_peer():
    import mxnet as mx

    for number, case in enumerate(json.loads(Path("cases.json").read_text())):
        np.savez(f"{number}.npz", *results(mx, case))


def compare(mx, cases):
    gaps, failed = {}, 0
    for number, case in enumerate(cases):
        (ours, our_facts), (theirs, their_facts) = (
            results(mx, case),
            np.load(f"{number}.npz").values(),
        )
        gap = (
            np.abs(ours - theirs) if np.array_equal(our_facts, their_facts) else np.array([np.inf])
        )
        most, mean = BOUNDS[case["bound"]]
        # Undoing the normalisation adds a rounding to a whole level.
        if gap.max() > most * 1.001 or gap.mean() > mean:
            failed += 1
            print(f"OUT OF BOUNDS by {gap.max():.3g}, mean {gap.mean():.3g}: {case}")
        front = "Gluon" if "chain" in case else "ImageRecordIter"
        gaps.setdefault(f"{front}, {case['bound']}", []).append((gap.max(), gap.mean()))
    print("| Cases | Count | Identical | Largest difference | Mean difference |")
    print("|---|--:|--:|--:|--:|")
    for name, rows in sorted(gaps.items()):
        most, mean = np.transpose(rows)
        print(
            f"| {name} | {len(rows)} | {(most == 0).sum()} | {most.max():.3g} | {mean.mean():.2g} |"
        )
    return int(failed > 0)


def compare_pixels(mx, python, count, rng):
    cases = [(iterator_case if n % 3 else gluon_case)(rng) for n in range(count)]
    write_records(mx, Path.cwd())
    Path("cases.json").write_text(json.dumps(cases))
    peer = subprocess.run([python, "-I", __file__, "--peer"], capture_output=True, text=True)
    return f"MXNet failed:\n{peer.stderr[-2000:]}" if peer.returncode else compare(mx, cases)


def main():
    import mxnet_arrays
    from recfeed.compat import mxnet as mx

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--root",
        type=Path,
        default=os.getenv("RECFEED_PEERS"),
        required="RECFEED_PEERS" not in os.environ,
        help="the folder that setup.sh filled; by default $RECFEED_PEERS",
    )
    parser.add_argument("--cases", type=int, default=300, help="settings to compare pixels under")
    parser.add_argument("--programs", type=int, default=5000, help="array programs to compare")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    python = args.root.absolute() / "mxnet/bin/python"
    parts = [(compare_pixels, args.cases), (mxnet_arrays.compare, args.programs)]
    warnings.filterwarnings("ignore", "These keywords")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        faults = [
            part(mx, python, count, random.Random(args.seed)) for part, count in parts if count
        ]
    return next(filter(None, faults), 0)


if __name__ == "__main__":
    sys.exit(as_peer() if sys.argv[1:] == ["--peer"] else main())
