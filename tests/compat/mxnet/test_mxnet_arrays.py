"""`NDArray`, `mx.nd` and `gluon.utils`. The values in the tables are what MXNet 1.9.1 gives."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
from support import ROOT
from support.real_mxnet import mxnet_home

from recfeed.compat import mxnet as mx
from recfeed.compat.mxnet import nd


def evaluated(code):
    arrays = {
        "f": nd.array([[-2.5, 0.5, 1.5], [2.5, 0.5, 7]]),
        "u": nd.array([0, 100, 200], dtype="uint8"),
        "i": nd.array([-7, 0, 7], dtype="int32"),
        "v": nd.array([3, 1, 2]),
    }
    return eval(code, {"mx": mx, "nd": nd, "np": np, **arrays})


@pytest.mark.parametrize(
    ("code", "values", "dtype"),
    [
        ("f[0, 1]", [0.5], "float32"),
        ("list(v)[0]", [3], "float32"),
        ("f[v[1]]", [[2.5, 0.5, 7]], "float32"),
        ("f.sum()", [9.5], "float32"),
        ("f.max(1, True)", [[1.5], [7]], "float32"),
        ("nd.sum(f, axis=0, exclude=True)", [-0.5, 10], "float32"),
        ("f.argmax(1)", [2, 2], "float32"),
        ("f.argsort(is_ascend=False)", [[2, 1, 0], [2, 0, 1]], "float32"),
        ("v.sort()", [1, 2, 3], "float32"),
        ("f.round()", [[-3, 1, 2], [3, 1, 7]], "float32"),
        ("v.take(nd.array([1, 5, -1]))", [1, 2, 3], "float32"),
        ("v.flatten()", [[3], [1], [2]], "float32"),
        ("v[0].squeeze()", [3], "float32"),
        ("v.one_hot(3, 2, -1)", [[-1, -1, -1], [-1, 2, -1], [-1, -1, 2]], "float32"),
        ("(v > 1) + (v > 2)", [2, 0, 1], "float32"),
        ("np.float64(2) * v", [6, 2, 4], "float32"),
        ("np.float64(2) < v", [1, 0, 0], "float32"),
        ("v % 0", [0, 0, 0], "float32"),
        ("i / 2", [-3, 0, 3], "int32"),
        ("i * 1.5", [-7, 0, 7], "int32"),
        ("i.abs().mean()", [4], "int32"),
        ("i ** 3", [-343, 0, 343], "int32"),
        ("i > 0", [0, 0, 1], "int32"),
        ("u + 100", [100, 200, 44], "uint8"),
        ("u.clip(-5, 300)", [0, 100, 200], "uint8"),
        ("nd.where(nd.array([1, 0]), f, -f)", [[-2.5, 0.5, 1.5], [-2.5, -0.5, -7]], "float32"),
        ("nd.concat(f[:1], f[1:])", [[-2.5, 0.5, 1.5, 2.5, 0.5, 7]], "float32"),
        ("nd.dot(f, v)", [-4, 22], "float32"),
        ("nd.split(f, 3, squeeze_axis=True)[2]", [1.5, 7], "float32"),
        ("nd.arange(2, repeat=2)", [0, 0, 1, 1], "float32"),
        ("nd.full(2, 1.5)", [1.5, 1.5], "float32"),
        # MXNet would round these to bytes.
        ("u / 400", [0, 0.25, 0.5], "float32"),
        ("u * 0.5", [0, 50, 100], "float32"),
        ("u - 128.0", [-128, -28, 72], "float32"),
        ("u.sum()", [300], "float32"),
        ("u.mean()", [100], "float32"),
        # A comparison selects, where MXNet would take its 0s and 1s as positions.
        ("v[v > 1]", [3, 2], "float32"),
        ("i[(i > -9) & ~(i == 0)]", [-7, 7], "int32"),
        ("u[(u > 0) * (u < 200)]", [100], "uint8"),
        ("f[(f > 0)[:, 0]]", [[2.5, 0.5, 7]], "float32"),
    ],
)
def test_values_shapes_and_dtypes(code, values, dtype):
    result = evaluated(code)
    assert (type(result), result.asnumpy().tolist(), result.dtype) == (nd.NDArray, values, dtype)


@pytest.mark.parametrize(
    ("code", "is_view"),
    [
        *[(code, True) for code in ("a[0]", "a[0, 1, 2]", "a[:, 1]", "a[:, 1:, 1:]", "a[None]")],
        *[(code, False) for code in ("a[:, :, 1]", "a[:, :, ::-1]", "a.T", "a.swapaxes(0, 1)")],
        *[(code, False) for code in ("a.flatten()", "a.expand_dims(0)", "a.squeeze()")],
        ("a.reshape(-1)", True),
        ("nd.reshape(a, -1)", False),
        ("a.flatten(inplace=True)", True),
        ("a.asnumpy()", False),
        ("a.slice_axis(0, 0, 1)", False),
        ("a.as_in_context(mx.cpu())", True),
        ("a.as_in_context(mx.cpu(1))", False),
        ("mx.gluon.utils.split_and_load(a, [mx.cpu()])[0]", True),
        ("mx.gluon.utils.split_data(a, 2, 1)[0]", False),
    ],
)
def test_views_and_copies(code, is_view):
    whole = nd.ones((1, 2, 3))
    part = eval(code, {"mx": mx, "nd": nd, "a": whole})
    part -= 1
    assert (whole.asnumpy().min() == 0) == is_view


@pytest.mark.parametrize(
    ("codes", "reverse", "shape"),
    [
        ((-1, 0), False, (8, 3)),
        ((-1, 0), True, (6, 4)),
        ((-3, -2), False, (6, 4)),
        ((0, 0, -4, -1, 2), False, (2, 3, 2, 2)),
        ((-2, 1), False, (2, 3, 4, 1)),
    ],
)
def test_reshape_codes(codes, reverse, shape):
    assert nd.zeros((2, 3, 4)).reshape(codes, reverse=reverse).shape == shape


@pytest.mark.parametrize(
    ("code", "kind", "words"),
    [
        ("u.__itruediv__(255)", TypeError, "astype"),
        ("i / 0", ZeroDivisionError, "int32"),
        ("f.reshape(0, 0, 0)", ValueError, r"\(2, 3\)"),
        ("f.T.reshape(-4, 1, -1, -1, 1)", ValueError, "Write that side out"),
        ("i ** 9", OverflowError, "float64"),
        ("f.sum(axis=2)", ValueError, "axis=2"),
        ("f[[0, 1], None]", IndexError, "expand_dims"),
        ("mx.gluon.utils.split_data(v, 2)", ValueError, "even_split=False"),
    ],
)
def test_what_has_no_sure_result_is_refused(code, kind, words):
    with pytest.raises(kind, match=words):
        evaluated(code)


def test_writing_through_elements_masks_and_crops():
    labels, image = nd.zeros(3), nd.ones((2, 2))
    labels[0][:] = 7
    labels[1] = labels[0] + 1
    labels[labels == 0] = -1
    image[:, 1] *= 3
    assert (labels.tolist(), image.tolist()) == ([7, 8, -1], [[1, 3], [1, 3]])


def test_an_element_serves_as_a_number():
    (two,) = nd.array([2], dtype="int32")
    assert (int(two), float(two), "abc"[two], f"{two:.1f}", bool(two)) == (2, 2.0, "c", "2.0", True)


@pytest.mark.parametrize(
    "use",
    [
        *[
            np.mean,
            np.std,
            np.median,
            np.sort,
            np.argsort,
            np.fliplr,
            np.unique,
            np.round,
            np.isnan,
        ],
        *[
            lambda a: np.moveaxis(a, 0, 1),
            lambda a: np.stack([a, a]),
            lambda a: np.where(a > 1, a, 0),
        ],
        *[lambda a: a.std(axis=0), lambda a: a.cumsum(), lambda a: a // 2, lambda a: (a > 9).any()],
    ],
)
def test_numpys_functions_and_own_methods_see_a_plain_array(use):
    array = evaluated("f")
    np.testing.assert_array_equal(use(array), use(array.asnumpy()), strict=True)


@pytest.mark.parametrize(
    "again", [lambda a: pickle.loads(pickle.dumps(a)), copy.deepcopy, copy.copy]
)
def test_a_copied_comparison_still_selects(again):
    values = nd.array([3, 1, 2])
    assert values[again(values > 1)].tolist() == [3, 2]


def test_uneven_parts_have_the_longer_ones_first():
    parts = mx.gluon.utils.split_and_load(np.arange(7), [mx.cpu()] * 3, even_split=False)
    assert [part.tolist() for part in parts] == [[0, 1, 2], [3, 4], [5, 6]]
    assert parts[0].dtype == np.float32


def test_image_functions():
    pixels = np.random.default_rng(0).integers(256, size=(4, 6, 3), dtype=np.uint8)
    image, mean = nd.array(pixels, dtype="uint8"), (0.1, 0.2, 0.3)
    tensor = nd.image.normalize(nd.image.to_tensor(image), mean=mean, std=0.5)
    np.testing.assert_allclose(tensor, ((pixels / 255 - mean) * 2).transpose(2, 0, 1), atol=1e-6)
    assert np.array_equal(nd.image.crop(image, 1, 0, 2, 3), pixels[:3, 1:3])
    assert np.array_equal(nd.image.flip_left_right(image), pixels[:, ::-1])
    assert nd.image.resize(image, 2, keep_ratio=True).shape == (2, 3, 3)
    assert len({nd.image.random_flip_left_right(image).tobytes() for _ in range(40)}) == 2
    for jittered in (
        nd.image.random_color_jitter(image, 1, 1, 1, 1),
        nd.image.random_lighting(image, 99),
    ):
        assert jittered.shape == pixels.shape
        assert not np.array_equal(jittered, pixels)


def test_noise_follows_the_seed(monkeypatch):
    monkeypatch.setattr("recfeed.compat.mxnet._chance._seeded", {})

    def draws():
        mx.random.seed(3)
        return nd.stack(nd.random.uniform(2, 4, 4000), nd.random.normal(5, 2, shape=(4000,)))

    first = draws().asnumpy()
    assert np.array_equal(first, draws())
    np.testing.assert_allclose([first.mean(1), first.std(1)], [[3, 5], [3**-0.5, 2]], atol=0.1)


def test_random_programs_agree_with_the_real_mxnet():
    script, root = ROOT / "benchmarks/mxnet_agreement.py", mxnet_home().parent
    command = [sys.executable, script, "--root", root, "--cases", "0", "--programs", "200"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "| Any other difference | 0 |" in done.stdout


def test_each_copy_of_a_large_array_is_its_own():
    array = mx.nd.array(np.arange(3 << 20, dtype=np.float32).reshape(3, -1))
    first, second = array.asnumpy(), array.asnumpy()
    first[:] = -1
    assert type(second) is np.ndarray
    for kept in (second, array.asnumpy()):
        np.testing.assert_array_equal(kept.ravel(), np.arange(3 << 20))
