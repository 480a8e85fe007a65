"""recfeed turns stored images into training batches."""

import typing as _typing
from importlib import import_module as _import_module

from recfeed import samplers, transforms
from recfeed._core.arrays import Padded
from recfeed._core.errors import ConfigError, DataWarning, FormatError, RecfeedError, SampleError
from recfeed._core.targets import Boxes, Mask
from recfeed._core.user_code import sample_seed
from recfeed._loader.batch import Batch
from recfeed._loader.loader import Loader
from recfeed._sources.base import Source
from recfeed._sources.image_folder import ImageFolder
from recfeed._sources.images import Images
from recfeed._sources.open_paths import open
from recfeed._sources.recordio.image_list import ImageList
from recfeed._sources.recordio.source import RecordIO
from recfeed._tools.writer.record_writer import RecordWriter

__version__ = "0.1.0"

# Imported on first use, which keeps `import recfeed` quick.
_MODULE_OF = {
    "COCO": "_sources.coco.source",
    "VOC": "_sources.voc.source",
    "YOLO": "_sources.yolo.source",
    "FacePairs": "_sources.face_pairs",
    "Paired": "_sources.paired",
    "Table": "_sources.table.source",
    "TarShards": "_sources.tar.source",
    "check": "_tools.check.check",
    "imread": "_deferred.context",
    "pack": "_tools.pack.pack",
    "preview": "_tools.preview.preview",
}

if _typing.TYPE_CHECKING:
    from recfeed import detection
    from recfeed._deferred.context import imread
    from recfeed._sources.coco.source import COCO
    from recfeed._sources.face_pairs import FacePairs
    from recfeed._sources.paired import Paired
    from recfeed._sources.table.source import Table
    from recfeed._sources.tar.source import TarShards
    from recfeed._sources.voc.source import VOC
    from recfeed._sources.yolo.source import YOLO
    from recfeed._tools.check.check import check
    from recfeed._tools.pack.pack import pack
    from recfeed._tools.preview.preview import preview
else:

    def __getattr__(name: str) -> object:
        if name == "detection":
            return _import_module("recfeed.detection")
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'recfeed' has no attribute {name!r}")
        return getattr(_import_module(f"recfeed.{_MODULE_OF[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "COCO",
    "VOC",
    "YOLO",
    "Batch",
    "Boxes",
    "ConfigError",
    "DataWarning",
    "FacePairs",
    "FormatError",
    "ImageFolder",
    "ImageList",
    "Images",
    "Loader",
    "Mask",
    "Padded",
    "Paired",
    "RecfeedError",
    "RecordIO",
    "RecordWriter",
    "SampleError",
    "Source",
    "Table",
    "TarShards",
    "check",
    "detection",
    "imread",
    "open",
    "pack",
    "preview",
    "sample_seed",
    "samplers",
    "transforms",
]
