"""Settings that change over a run. The core evaluates them, so they mean one thing everywhere."""

from itertools import pairwise
from typing import Annotated, Any

from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, WrapValidator

_Value = Annotated[float, Field(ge=0)]
_RULE = (
    "it must be a number of at least 0, [start,end] for a straight line, or "
    "[[0,start],[0.5,middle],[1,end]] with shares of the run that rise from 0 to at most 1"
)


def _checked(given: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    try:
        schedule = validate(given)
    except ValidationError:
        raise ValueError(_RULE) from None
    if isinstance(schedule, list):
        shares = [share for share, _ in schedule]
        if shares[:1] != [0] or shares[-1] > 1 or any(a >= b for a, b in pairwise(shares)):
            raise ValueError(_RULE)
    return schedule


Schedule = Annotated[
    _Value | tuple[_Value, _Value] | list[tuple[float, _Value]], WrapValidator(_checked)
]


def value_at(schedule: Schedule, progress: float) -> float:
    """The value once the share `progress` of `train.steps` is done."""
    if isinstance(schedule, int | float):
        return schedule
    points = [(0.0, schedule[0]), (1.0, schedule[1])] if isinstance(schedule, tuple) else schedule
    for (start, first), (end, last) in pairwise(points):
        if progress < end:
            return first + (last - first) * (progress - start) / (end - start)
    return points[-1][1]
