"""The CPU's own decoder and renderer tests, passed by the CUDA kernels.

The kernels run as host C++ under ASan and UBSan. With RECFEED_GPU=1 they run on a real GPU instead.
This is the only module that imports other test modules, since its purpose is to run them again.
"""

import math
import os
import threading

import numpy as np
import pytest
from loader import test_dtypes
from support import decode, picture, plans, pretend_gpu
from transforms import test_steps, test_steps_behaviour

import recfeed as rf
from native import test_decoder, test_resampler
from recfeed import transforms as T
from recfeed._core import _native
from recfeed._core.plan import Plan
from recfeed._loader.cuda import allocators, gpu
from recfeed._loader.cuda.command_buffer import CudaDevice, DevicePictures
from recfeed._loader.cuda.kernels import prepare
from recfeed._loader.cuda.uploader import Stream
from recfeed._loader.mix import _Pixels
from recfeed._loader.output import OutputSpec
from recfeed._loader.pictures import Host
from recfeed._loader.pipeline import Pipeline
from recfeed._sources.chunk import Chunk

pytestmark = pytest.mark.slow

IS_REAL = os.environ.get("RECFEED_GPU") == "1"
DTYPES = {"uint8": "uint8", "float32": "float32", "float16": "float16", "int16": "bfloat16"}
DRAW_ON_HOST, NEW_PICTURES = Chunk.draw, Host.new_pictures
PIXELS = OutputSpec("numpy", "uint8", "NHWC")


class RealGpu:
    def __init__(self):
        self._torch = pytest.importorskip("torch", reason="needs PyTorch")
        self._allocator = allocators.Torch("cuda")
        self._gpu = gpu.gpu_of(self._allocator)
        prepare(self._gpu, self._allocator)
        assert self._gpu.kernels, self._gpu.fallback_reason
        self._stream = Stream(self._gpu, self._allocator)

    def run(self, sealed, dtype):
        with self._gpu.driver.current():
            transfer = self._stream.send(sealed, dtype, False, lambda arrays, _: arrays)
            self._stream.wait(transfer)
        arrays = [each.cpu().view(self._torch.uint8).numpy().tobytes() for each in transfer.value]
        return bytes(transfer.refused and [1]), arrays

    def close(self):
        pass


def device_pictures(spec, rows=1, room=1, host_rows=()):
    return DevicePictures(CudaDevice(spec, 1), np.empty(room, np.uint8), rows, host_rows)


def plan_with(numbers, shape):
    plan = Plan(*shape)
    plan.numbers = numbers
    return plan


class Kernels:
    """Draws each picture that the CPU is asked for, and counts those that it has made."""

    def __init__(self, machine):
        self.machine = machine
        self.made = self.refused = 0
        self._lock = threading.Lock()
        self._loader_spec = None

    def run(self, pictures, spec):
        """The one picture that has been recorded, or None if the kernels refuse it."""
        pictures.array(0, [0], None, *pictures.native.shapes(0, [0]))
        with self._lock:
            flags, (data,) = self.machine.run(pictures.seal(np.empty), spec.dtype)
        self.made += not pictures.native.ways([0])[2]
        self.refused += any(flags)
        return None if any(flags) else np.frombuffer(data, spec.storage)

    def render_pixels(self, pixels, numbers, images, row, interleaved):
        spec = OutputSpec("numpy", DTYPES[images.dtype.name], "NHWC" if interleaved else "NCHW")
        shape = images.shape[1:] if interleaved else np.roll(images.shape[1:], -1).tolist()
        pictures = device_pictures(spec)
        status = pictures.native.draw_pixels(0, 0, pixels, plan_with(numbers, shape))
        if status is _native.Status.ok:
            images[row] = self.run(pictures, spec).reshape(images.shape[1:])
        return status

    def new_pictures(self, host, partial):
        self._loader_spec = host.output
        return NEW_PICTURES(host, partial)

    def draw(self, chunk, output, drawings, tables=None):
        """The kernels must give the host's bytes, which the calling test then checks."""
        spec = self._loader_spec if type(output) is _native.HostOutput else PIXELS
        for drawing in drawings:
            pictures, first = device_pictures(spec), [drawing._replace(view=0, row=0)]
            DRAW_ON_HOST(chunk, pictures.native, first, tables)
            if drawing.slot in chunk.faults:
                continue
            got = self.run(pictures, spec)
            host = _native.HostOutput(spec.native_dtype, spec.interleaved, 1, 1, None, [])
            DRAW_ON_HOST(chunk, host, first, tables)
            if got is None:
                assert drawing.slot in {*chunk.scanned, *chunk.faults, *chunk.by_pillow}
            else:
                ((expected, _),) = host.images(0)[1]
                assert got.tobytes() == bytes(memoryview(expected)[: got.nbytes])
        DRAW_ON_HOST(chunk, output, [d for d in drawings if d.slot not in chunk.faults], tables)


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    machine = RealGpu() if IS_REAL else pretend_gpu.Sanitized(tmp_path_factory)
    yield machine
    machine.close()


@pytest.fixture(autouse=True)
def kernels(machine, monkeypatch):
    """Takes the place of the fixture that goes through the CPU's code paths."""
    kernels = Kernels(machine)
    monkeypatch.setattr(Chunk, "draw", lambda *given: kernels.draw(*given))
    monkeypatch.setattr(Host, "new_pictures", lambda *given: kernels.new_pictures(*given))
    monkeypatch.setattr(Pipeline, "specs", [])  # so that every sample goes through a `Chunk`
    monkeypatch.setattr(plans, "_RENDERERS", [_native.render_pixels, kernels.render_pixels])
    monkeypatch.setattr(test_decoder, "KERNELS", ["portable"])
    return kernels


# The sanitizers make these too slow for every run, so they come further down, or not at all.
SLOW = {
    "test_photos_equal_pillow_whole_and_in_regions",
    "test_a_loader_decodes_photos_natively_and_builds_their_tables_once",
    "test_photos_are_within_the_pixel_bounds",
    "test_regions_at_the_borders_of_blocks_and_segments",
}
for module in (test_decoder, test_resampler, test_dtypes):
    globals().update(
        (name, test)
        for name, test in vars(module).items()
        if name.startswith("test_") and name not in SLOW
    )
test_each_step = test_steps.test_a_step_follows_the_reference_at_any_size
test_chains_from_jpegs = test_steps.test_random_chains_give_the_same_from_a_jpeg_as_from_its_pixels
test_flat_images = test_steps_behaviour.test_a_flat_image_keeps_its_level
test_parts = test_steps_behaviour.test_a_warp_or_a_blur_asks_for_no_more_than_it_needs
test_longest_side = test_steps_behaviour.test_the_longest_side_can_be_warped
test_flat_warps = test_steps_behaviour.test_a_warp_that_flattens_the_image_still_follows_pillow
test_after_erasing = test_steps_behaviour.test_steps_after_erasing_apply_to_the_erased_values_too
test_erased_values = test_steps_behaviour.test_erased_values_are_the_same_in_every_layout_and_dtype


@pytest.mark.parametrize("sampling", test_decoder.SAMPLINGS if IS_REAL else ["4:2:0"])
def test_regions_at_borders(kernels, sampling):
    test_decoder.test_regions_at_the_borders_of_blocks_and_segments(kernels, sampling)


@pytest.mark.parametrize("seeds", range(0, 1000 if IS_REAL else 200, 100))
def test_chains(seeds):
    test_steps.test_random_chains_follow_the_reference_with_equal_bytes_on_every_path(seeds)


def test_photos_equal_pillow(photos, kernels):
    rng = np.random.default_rng(0)
    for path in photos[:: 1 if IS_REAL else 50]:
        if test_decoder.is_covered(encoded := path.read_bytes()):
            test_decoder.assert_native_and_exact(encoded, rng, 1, decode(encoded))
    assert kernels.made >= 20


@pytest.mark.parametrize("step", test_steps.EXAMPLES, ids=lambda step: type(step).__name__)
def test_no_built_in_step_but_augmix_is_left_to_the_host(kernels, step):
    for seed in range(3):
        plans.run(step, picture(30, 41), seed)
    assert kernels.made == (0 if type(step).__name__ == "AugMix" else 3)


def test_it_is_the_kernels_that_find_a_wrong_table(kernels):
    test_decoder.test_a_wrong_table_with_a_right_checksum_is_caught_by_the_scan(kernels, "4:2:0")
    assert kernels.refused > 150


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("dtype", DTYPES.values())
@pytest.mark.parametrize("rows", [1, 4])
def test_mixing_and_padding(machine, rows, dtype, layout):
    spec, shape = OutputSpec("numpy", dtype, layout), (19, 37, 3)
    expected = np.zeros((rows + 1, *spec.stored_shape(*shape)), spec.storage)
    pictures = device_pictures(spec, rows, 2**20, host_rows=[0])
    plan = plans.plan_of([T.Normalize(0.4, 0.003)] * (dtype != "uint8"), shape)
    for row in range(rows):
        pixels = picture(*shape[:2], row)
        plans.renderer_for("portable")(pixels, plan.numbers, expected, row, spec.interleaved)
        pictures.native.draw_pixels(0, row, pixels, plan)
    array = pictures.array(0, list(range(rows)), rows + 1, shape)
    for mixer in (array.mixer(rows), _Pixels(expected[:rows], spec.interleaved)):
        mixer.paste(3, 30, 19, 37)
        mixer.paste(5, 5, 5, 9)
        mixer.blend(math.pi / 10)
    assert machine.run(pictures.seal(np.empty), dtype)[1] == [expected.tobytes()]


def test_a_command_buffer_refuses_what_would_take_a_kernel_out_of_bounds():
    plan = plans.plan_of([], (5, 6, 3))
    output = device_pictures(OutputSpec("numpy", "uint8", "NCHW"), 2).native
    bad_plan = plan_with([*plan.numbers, 1e9], (5, 6, 3))
    assert output.draw_pixels(0, 0, picture(5, 6), bad_plan).name == "bad_plan"
    output.draw_pixels(0, 0, picture(5, 6), plan)
    array = output.arrange(0, [], 2, (5, 6, 3))
    for misuse in (
        lambda: output.draw_pixels(1, 0, picture(5, 6), plan),
        lambda: output.arrange(0, [0], 1, (5, 5, 3)),
        lambda: output.arrange(0, [0], 0, (5, 6, 3)),
        lambda: output.arrange(0, [1], 1, (5, 6, 3)),
        lambda: output.arrange(0, [], 1, (-5, 6, 3)),
        lambda: output.blend(array, 3, 0.5),
        lambda: output.paste(array, 2, 0, 2, 5, 5),
        lambda: output.seal(np.empty(output.finish() - 1, np.uint8)),
    ):
        with pytest.raises(ValueError, match="no such picture|cannot do that"):
            misuse()


def test_a_huge_picture_is_left_to_the_host(kernels):
    source = rf.Images([test_decoder.PLAIN])
    steps = [T.Pad((0, 0, 8200, 8200)), T.RandomAutocontrast(1), T.CenterCrop(2)]
    with rf.Loader(source, steps, batch_size=1, workers=0) as loader:
        assert next(iter(loader)).images.shape == (1, 3, 2, 2)
    assert kernels.made == 0
