"""Which samples make each batch of an epoch, on each rank."""

from recfeed._loader.order.config import make_order, resize, shard_for
from recfeed._loader.order.order import Anchor, EpochPosition, Order
from recfeed._loader.order.request import BatchRequest, Run
from recfeed._loader.order.user_sampler import replicas_of

__all__ = [
    "Anchor",
    "BatchRequest",
    "EpochPosition",
    "Order",
    "Run",
    "make_order",
    "replicas_of",
    "resize",
    "shard_for",
]
