"""Values on their way between the driver and the workers."""

import pickle
from typing import Any

import cloudpickle
import numpy as np

CACHE_LINE = 64


class Parcel:
    """A pickled value whose arrays travel beside it, uncopied.

    The scheduler passes it on unopened, so it needs none of the plugins that the value refers to.
    """

    def __init__(self, value: Any) -> None:
        buffers: list[pickle.PickleBuffer] = []
        self.header = cloudpickle.dumps(value, protocol=5, buffer_callback=buffers.append)
        self.buffers = [np.frombuffer(each.raw(), np.uint8) for each in buffers]

    def open(self, alignment: int = CACHE_LINE) -> Any:
        """The value. Products with a panel are fastest when none of its rows straddles two cache lines."""
        return pickle.loads(self.header, buffers=[_aligned(each, alignment) for each in self.buffers])


def _aligned(buffer: np.ndarray, alignment: int) -> np.ndarray:
    if buffer.flags.writeable and buffer.ctypes.data % alignment == 0:
        return buffer
    room = np.empty(len(buffer) + alignment, np.uint8)
    copy = room[-room.ctypes.data % alignment :][: len(buffer)]
    copy[:] = buffer
    return copy
