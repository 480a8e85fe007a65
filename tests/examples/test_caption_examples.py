"""The examples of CLIP and of embedding, on tiny models."""

import json
import re

import numpy as np
import pytest
from PIL import Image
from support import encode, picture
from support.captions import write_files
from support.scripts import run_example
from support.tar_shards import write_tar

COLOURS = {"red": (200, 0, 0), "green": (0, 200, 0), "blue": (0, 0, 200), "yellow": (200, 200, 0)}


@pytest.mark.usefixtures("torch")
def test_clip_learns_which_caption_goes_with_which_image(tmp_path):
    pytest.importorskip("open_clip", reason="needs open_clip")
    for shard in range(2):
        members = [("broken.jpg", b"<html>"), ("broken.txt", b"not found")]
        for n, (name, colour) in enumerate([*COLOURS.items()] * 8):
            image = encode(picture(24, 32, 32 * shard + n) // 5 + np.uint8(colour))
            members += [(f"{n}.jpg", image), (f"{n}.json", b"{}"), (f"{n}.txt", name.encode())]
        write_tar(tmp_path / f"{shard:05}.tar", members)
    model = {
        "embed_dim": 8,
        "vision_cfg": {
            "image_size": 16,
            "patch_size": 8,
            "width": 16,
            "head_width": 8,
            "layers": 1,
        },
        "text_cfg": {"context_length": 4, "width": 8, "heads": 1, "layers": 1},
    }
    write_files(tmp_path, {"tiny/open_clip_config.json": json.dumps({"model_cfg": model})})
    printed = run_example(
        "train_clip.py",
        f"{tmp_path}/00000.tar::{tmp_path}/00001.tar",
        *(f"--model=local-dir:{tmp_path}/tiny", f"--out={tmp_path}/clip.pt"),
        *("--epochs=6", "--batch-size=8", "--lr=0.005"),
    )
    # Chance is log 8 = 2.08. Since captions repeat, the best is about 0.9.
    assert float(re.findall(r"loss (\S+)", printed)[-1]) < 1.4


def test_photos_get_timms_own_embeddings_and_bad_files_are_named(torch, tmp_path):
    timm = pytest.importorskip("timm", reason="needs timm")
    model = timm.create_model("test_resnet", num_classes=0).eval()
    timm.models._hub.save_for_hf(model, tmp_path / "tiny", safe_serialization=True)
    good = {"a.jpg": encode(picture(90, 120)), "trip/b.png": encode(picture(70, 50, 1), "PNG")}
    folder = write_files(tmp_path / "photos", good | {"cut.jpg": good["a.jpg"][:900], "e.jpg": b""})
    out = tmp_path / "out.npz"
    printed = run_example("embed_photos.py", folder, out, f"--model=local-dir:{tmp_path}/tiny")
    assert re.findall(r"left out: .*?(\w+\.jpg)", printed) == ["cut.jpg", "e.jpg"]
    assert np.load(out)["names"].tolist() == list(good)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    images = torch.stack([transform(Image.open(folder / name)) for name in good])
    np.testing.assert_allclose(np.load(out)["embeddings"], model(images).detach(), atol=1e-5)
