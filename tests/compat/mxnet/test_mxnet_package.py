"""`recfeed.compat.install`, the parts of MXNet that are not here, and the training example."""

import importlib.util
import re
import subprocess
import sys

import pytest
from support import ROOT

from recfeed.compat import mxnet as mx


def run(code, folder):
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize(
    "code",
    [
        "mx.gluon.nn",
        "mx.autograd",
        "mx.gpu(0)",
        "mx.nd.dot",
        "mx.io.NDArrayIter",
        "from recfeed.compat.mxnet import autograd",
        "from recfeed.compat.mxnet.io import NDArrayIter",
        "from recfeed.compat.mxnet.gluon.nn import Dense",
    ],
)
def test_what_is_not_here_points_to_the_guide(code):
    with pytest.raises(
        ImportError if "import" in code else AttributeError, match="Coming from MXNet"
    ):
        exec(code, {"mx": mx})


def test_probing_for_what_is_not_here_is_harmless():
    assert not hasattr(mx, "np")
    assert importlib.util.find_spec("recfeed.compat.mxnet.autograd") is None


def test_install_serves_every_import_and_loads_no_framework(tmp_path):
    code = """
import sys, recfeed.compat
assert not {"torch", "cv2", "recfeed.compat.mxnet"} & set(sys.modules)
recfeed.compat.install(force=True)
recfeed.compat.install()
import mxnet as mx, mxnet.ndarray, mxnet.gluon.data.vision.transforms as transforms
from mxnet.gluon.data import DataLoader
assert mx is recfeed.compat.mxnet and transforms is mx.gluon.data.vision.transforms
import gluoncv as gcv
from gluoncv.data.transforms.presets.ssd import SSDDefaultTrainTransform
from gluoncv.utils.metrics.voc_detection import VOC07MApMetric
assert gcv is recfeed.compat.gluoncv and VOC07MApMetric is gcv.utils.metrics.VOC07MApMetric
assert not {"torch", "cv2"} & set(sys.modules)
for line in ("from mxnet import autograd", "import mxnet.gluon.nn", "import gluoncv.loss"):
    try:
        exec(line)
    except ImportError as error:
        print(error)
"""
    assert run(code, tmp_path).stdout.count("Coming from ") == 3


def test_a_real_mxnet_is_hidden_only_by_force(tmp_path):
    (tmp_path / "mxnet.py").write_text("real = True")
    code = """
import recfeed.compat
recfeed.compat.install()
import mxnet
assert mxnet.real
recfeed.compat.install(force=True)
import mxnet
assert mxnet.recordio
"""
    assert "install(force=True)" in run(code, tmp_path).stderr


def test_the_examples_loss_falls(v2, tmp_path):
    command = [sys.executable, ROOT / "examples/train_vgg_from_rec.py", "--short"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    losses = [float(loss) for loss in re.findall(r"loss ([\d.]+)", done.stdout)]
    assert losses[-1] < 0.7 * losses[0]
