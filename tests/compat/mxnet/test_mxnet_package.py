"""`recfeed.compat.install`, the parts of MXNet that are not here, and the training example."""

import importlib.util
import multiprocessing
import pickle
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
    ("naming", "use"),
    [
        ("dense = mx.gluon.rnn.LSTM", "dense(3)"),
        ("gpu = mx.gpu", "gpu(0)"),
        ("class Net(mx.gluon.HybridBlock): pass", "Net()"),
        ("class Both(mx.gluon.data.Dataset, mx.gluon.Block, mx.metric.EvalMetric): pass", "Both()"),
        ("from recfeed.compat.mxnet import autograd", "with autograd.record(): pass"),
        ("from recfeed.compat.mxnet.io import CSVIter", "CSVIter()"),
        ("from recfeed.compat.mxnet.gluon.nn import Dense", "Dense(3)"),
        ("import recfeed.compat.mxnet.contrib.amp as amp", "amp.init()"),
        ("from recfeed.compat.mxnet.ndarray.contrib import box_nms", "box_nms()"),
        ("from recfeed.compat.gluoncv.model_zoo import get_model", "get_model('ssd')"),
        ("from recfeed.compat.gluoncv.model_zoo import pretrained_model_list as all", "list(all)"),
    ],
)
def test_what_is_not_here_can_be_named_and_points_to_the_guide_when_used(naming, use):
    exec(naming, names := {"mx": mx})
    kind = ImportError if "import" in naming else AttributeError
    with pytest.raises(kind, match="is not part of recfeed.*Coming from") as caught:
        exec(use, names)
    assert isinstance(caught.value, mx.MXNetError)


def test_the_error_has_the_whole_name():
    from recfeed.compat.mxnet import autograd

    with pytest.raises(ImportError, match=r"^mxnet\.autograd\.record is not"):
        pickle.loads(pickle.dumps(autograd)).record()


def test_model_code_can_be_defined_beside_data_code():
    from recfeed.compat.mxnet.gluon import loss

    def describe(x: mx.sym.Symbol | None, kind=loss.L1Loss) -> bool | mx.sym.Symbol:
        return isinstance(x, (mx.sym.Symbol, kind))

    assert describe(mx.nd.ones(1)) is False


def test_probing_for_what_is_not_here_is_harmless():
    assert not hasattr(mx, "np")
    with pytest.raises(AttributeError, match="Coming from MXNet"):
        mx.np  # noqa: B018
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
from mxnet import autograd
import mxnet.gluon.nn, gluoncv.loss
from gluoncv.model_zoo.segbase import *
for absent in (autograd.record, mxnet.gluon.nn.Dense, gluoncv.loss.FocalLoss):
    try:
        absent()
    except ImportError as error:
        print(error)
"""
    assert run(code, tmp_path).stdout.count("Coming from ") == 3


UNEDITED = """
import multiprocessing, sys
import gluoncv, mxnet.gluon.data

def total():
    sys.exit(int(mxnet.nd.ones(7).sum().asscalar()))

if __name__ == "__main__":
    worker = multiprocessing.get_context(sys.argv[1]).Process(target=total)
    worker.start()
    worker.join()
    print(worker.exitcode, *sys.argv[2:])
    sys.exit(5)
"""


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_install_reaches_workers_and_hides_a_real_mxnet_there_too(method, tmp_path):
    (tmp_path / "script.py").write_text(UNEDITED)
    (tmp_path / "mxnet.py").write_text("real = True")
    code = f"""
import contextlib, runpy, sys, recfeed.compat
recfeed.compat.install(force=True)
sys.argv.append({method!r})
with contextlib.suppress(SystemExit):
    runpy.run_path("script.py", run_name="__main__")
"""
    assert run(code, tmp_path).stdout.split() == ["7"]


def test_install_reaches_the_loaders_own_processes(tmp_path):
    code = """
import sys, recfeed as rf, recfeed.compat
first = sys.path[0]
recfeed.compat.install()
assert sys.path[0] == first

class Sums:
    def __len__(self):
        return 2
    def __getitem__(self, index):
        from mxnet import nd
        return float(nd.ones(index + 3).sum())

print(*next(iter(rf.Loader(Sums(), batch_size=2, workers=1, isolation="process", collate=list))))
"""
    assert run(code, tmp_path).stdout.split() == ["3.0", "4.0"]


@pytest.mark.parametrize("script", [["script.py"], ["-m", "script"]])
def test_the_command_runs_a_script_with_its_arguments_and_status(script, tmp_path):
    (tmp_path / "script.py").write_text(UNEDITED)
    command = [sys.executable, "-m", "recfeed.compat", *script, "spawn", "--help", "--", "-x"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()) == (5, ["7", "--help", "--", "-x"]), done.stderr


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


def test_a_script_may_ask_its_own_network_for_anchors_in_train_mode():
    from recfeed.compat.mxnet import autograd

    with autograd.train_mode(), pytest.raises(ImportError, match="record is not part"):
        autograd.record()
