"""Compiles the kernels for a GPU, once: the result is kept on disk."""

from __future__ import annotations

import contextlib
import hashlib
from pathlib import Path

from recfeed import _io
from recfeed._core import _native
from recfeed._core.errors import RecfeedError
from recfeed._io.settings import cache_folder
from recfeed._loader.cuda import driver

NAMES = ("pixels", "segments")  # in the order of `Kernel` in native/cuda/device/stage.h
MAIN = '#include "cuda/device/threads.h"\n'
OPTIONS = (
    "--std=c++17",
    "--device-as-default-execution-space",
    # Every float operation must round as the host's does.
    *("--fmad=false", "--prec-div=true", "--ftz=false"),
)
# A file is the SHA-256 of its code, then the code. Its name has this version, and a hash of
# everything that went into it.
_CACHE_VERSION = 1
_DIGEST_BYTES = 32


def image_for(architecture: int) -> bytes:
    """What the driver loads."""
    compiler = driver.Compiler()
    known = [each for each in compiler.architectures if each <= architecture]
    if not known:
        raise RecfeedError(
            f"NVRTC {compiler.version[0]} cannot compile for compute capability "
            f"{architecture / 10}. Install the extra cuda12."
        )
    # For a GPU that is newer than the compiler, the driver finishes the job.
    kind, prefix = ("CUBIN", "sm") if architecture in known else ("PTX", "compute")
    options = [*OPTIONS, f"--gpu-architecture={prefix}_{max(known)}"]
    sources = _native.kernel_sources()
    key = hashlib.sha256(repr((compiler.version, options, MAIN, sources)).encode()).hexdigest()
    path = Path(cache_folder("kernels", f"{_CACHE_VERSION}-{key[:32]}"))
    with contextlib.suppress(OSError):
        kept = path.read_bytes()
        if hashlib.sha256(kept[_DIGEST_BYTES:]).digest() == kept[:_DIGEST_BYTES]:
            return kept[_DIGEST_BYTES:]
    image, _ = compiler.compile(MAIN, sources, options, kind)
    with contextlib.suppress(OSError):  # without a cache, starting only takes longer
        path.parent.mkdir(parents=True, exist_ok=True)
        with _io.writing(str(path)) as file:
            file.write(hashlib.sha256(image).digest() + image)
    return image
