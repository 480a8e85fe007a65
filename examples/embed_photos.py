"""Embed every photo under a folder, and name the files that cannot be read.

    python examples/embed_photos.py ~/Pictures photos.npz

The result has the arrays `names` and `embeddings`, with a row for each good photo.
"""

import argparse

import numpy as np
import timm
import torch

import recfeed as rf


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    parser.add_argument("out", help="the .npz file to write")
    parser.add_argument(
        "--model",
        default="vit_base_patch32_clip_224.openai",
        help="timm's name, or local-dir:FOLDER",
    )
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--draft", action="store_true", help="decode large JPEGs at a smaller size")
    return parser.parse_args()


@torch.inference_mode()
def main():
    options = parse_arguments()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = timm.create_model(options.model, pretrained=True, num_classes=0).to(device).eval()
    loader = rf.Loader(
        rf.Images(options.folder, draft=options.draft),
        timm.data.create_transform(**timm.data.resolve_model_data_config(model)),
        batch_size=options.batch_size,
        fields=["image", "name"],
        on_error="skip",
        max_errors=None,
        output="torch",
    )
    names, embeddings = [], []
    for batch in loader:
        names += batch["name"]
        embeddings.append(model(batch["image"].to(device)).cpu().numpy())
    for error in loader.errors:
        print(f"left out: {error}")
    if not names:
        raise SystemExit("No photo could be read.")
    np.savez(options.out, names=names, embeddings=np.concatenate(embeddings))
    print(f"embedded {len(names)} photos in {options.out}")


if __name__ == "__main__":
    main()
