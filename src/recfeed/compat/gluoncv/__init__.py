"""The data half of GluonCV 0.10, without MXNet. docs/reference/mxnet.md says where it differs."""

from recfeed.compat import _absent
from recfeed.compat.gluoncv import data, model_zoo, utils

__all__ = ["data", "model_zoo", "utils"]
__version__ = utils.version._VERSION
__getattr__ = _absent.attributes(__name__)
