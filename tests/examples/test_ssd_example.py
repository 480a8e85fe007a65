"""The detection examples, as scripts and as a notebook, in a short form on drawn shapes."""

import base64
import io
import re
import sys

import numpy as np
import pytest
from PIL import Image, ImageDraw
from support import ROOT, picture
from support.scripts import run_example
from support.ssd_reference import write_patches

pytest.importorskip("timm", reason="needs timm")

COLOURS = {"disc": (230, 40, 30), "tile": (30, 60, 230)}
CORNERS = ("xmin", "ymin", "xmax", "ymax")


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("shapes"), np.random.default_rng(0)
    for folder in ("Annotations", "JPEGImages", "ImageSets/Main"):
        (root / folder).mkdir(parents=True)
    for number in range(80):
        image, objects = Image.fromarray(picture(72, 96, number) // 4 + 90), ""
        for half in (0, 48):
            name, side = rng.choice(list(COLOURS)), int(rng.integers(22, 40))
            left, top = half + int(rng.integers(48 - side)), int(rng.integers(72 - side))
            box, draw = (left, top, left + side, top + side), ImageDraw.Draw(image)
            (draw.ellipse if name == "disc" else draw.rectangle)(box, COLOURS[name])
            corners = "".join(f"<{c}>{v + 1}</{c}>" for c, v in zip(CORNERS, box, strict=True))
            objects += f"<object><name>{name}</name><bndbox>{corners}</bndbox></object>"
        image.save(root / "JPEGImages" / f"{number}.jpg")
        (root / "Annotations" / f"{number}.xml").write_text(f"<annotation>{objects}</annotation>")
    for split, numbers in [("trainval", range(64)), ("test", range(64, 80))]:
        (root / "ImageSets/Main" / f"{split}.txt").write_text("\n".join(map(str, numbers)))
    return root


def test_the_script_learns_to_find_the_shapes(shapes, tmp_path):
    small = ["--backbone=test_resnet", "--from-scratch", "--size=64", "--epochs=20", "--lr=0.01"]
    printed = run_example("finetune_ssd.py", shapes, *small, "--out", tmp_path)
    losses = [float(loss) for loss in re.findall(r"loss (\S+), \S+ samples/s", printed)]
    assert len(losses) == 20
    assert losses[-1] < losses[0] / 2
    assert float(printed.split("mAP on test: ")[1]) > 0.8
    for name in ("samples.png", "predictions.png"):
        assert Image.open(tmp_path / name).width > 600


def test_gluoncvs_resnet50_ssd_trains_as_a_torch_network(tmp_path, torch):
    """Two steps. It downloads the backbone's weights."""
    records, weights = write_patches(tmp_path / "patches.rec", 1), tmp_path / "weights.pt"
    short = ["--epochs=2", "--batch-size=1", "--out", weights, "--classes", "red", "green"]
    printed = run_example("ssd_resnet50.py", records, records, *short)
    maps = [(38, 38, 4), (19, 19, 6), (10, 10, 6), (5, 5, 6), (3, 3, 4), (2, 2, 4)]
    assert f"8,744 anchors on the maps {maps}" in printed
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", printed)]
    assert len(losses) == 2
    assert all(0 < loss < 100 for loss in losses)
    assert 0 <= float(printed.split("mAP: ")[1]) <= 1
    assert torch.load(weights)["heads.0.weight"].shape == (4 * (4 + 1 + 2), 1024, 3, 3)


def test_the_notebook_runs_and_shows_its_pictures(shapes):
    nbformat = pytest.importorskip("nbformat", reason="needs nbformat")
    nbclient = pytest.importorskip("nbclient", reason="needs nbclient")
    notebook = nbformat.read(ROOT / "examples" / "finetune_ssd.ipynb", 4)
    notebook.cells[
        1
    ].source += (
        f"\nDATA, BACKBONE, PRETRAINED, SIZE, EPOCHS = {str(shapes)!r}, 'test_resnet', False, 64, 2"
    )
    client = nbclient.NotebookClient(notebook, resources={"metadata": {"path": ROOT / "examples"}})
    client.km = client.create_kernel_manager()
    client.km.ip, client.km.kernel_spec.argv[0] = "127.0.0.1", sys.executable
    client.execute(cleanup_kc=True)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    printed = "".join(output.get("text", "") for output in outputs)
    assert re.search(r"epoch 1: loss .*\nmAP [01]\.\d+", printed)
    sheets = [
        output.data["image/png"] for output in outputs if "image/png" in output.get("data", ())
    ]
    assert [Image.open(io.BytesIO(base64.b64decode(s))).width > 600 for s in sheets] == [True] * 2
