"""Arrays that grow."""

from collections.abc import Collection
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Numbers: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Objects: TypeAlias = NDArray[np.object_]
Scalar = TypeVar("Scalar", bound=np.generic)


def with_room(array: NDArray[Scalar], size: int) -> NDArray[Scalar]:
    """Return `array`, or a copy with at least `size` rows, of which the new ones are zeros."""
    if size <= len(array):
        return array
    grown = np.zeros((max(size, len(array) * 3 // 2), *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown


def objects_of(items: Collection[Any]) -> Objects:
    """Unlike np.array, this does not look inside lists."""
    return np.fromiter(items, object, len(items))
