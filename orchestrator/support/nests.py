"""Observations of Dict and Tuple spaces, as nests of arrays."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np


def each_array(function: Callable[..., Any], *nests: Any) -> Any:
    """Apply the function to the matching arrays of several nests. The result is nested alike."""
    first = nests[0]
    if isinstance(first, Mapping):
        return {key: each_array(function, *(nest[key] for nest in nests)) for key in first}
    if isinstance(first, tuple):
        return tuple(each_array(function, *parts) for parts in zip(*nests, strict=True))
    return function(*nests)


def take(nest: Any, index: Any) -> Any:
    return each_array(lambda array: array[index], nest)


def join(nests: Sequence[Any]) -> Any:
    return each_array(lambda *arrays: np.concatenate(arrays), *nests)
