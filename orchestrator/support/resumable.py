"""Running state as plain values under stable names, which is how checkpoints hold it.

    class Queue(Resumable):
        saved: ClassVar = {"waiting": "_waiting", "rng": "_rng"}

    state = queue.get_state()
    Queue(settings).set_state(state)

A resume builds the object anew from the config, so only what changes while it runs is saved.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

from orchestrator.support.names import is_built_in


class Resumable:
    saved: ClassVar[Mapping[str, str]] = {}
    """From each name in the checkpoint to its attribute. Once released, a name must stay.

    An attribute may hold arrays, numbers, NumPy generators, other `Resumable`s, and dicts and
    dataclasses of these.
    """

    def get_state(self) -> dict[str, Any]:
        return {name: state_of(getattr(self, own)) for name, own in self.saved.items()}

    def set_state(self, state: Mapping[str, Any]) -> None:
        for name, own in self.saved.items():
            setattr(self, own, restored(getattr(self, own), state[name]))


def state_of(value: Any) -> Any:
    """What a checkpoint stores for this value.

    `Resumable`s and our dataclasses become dicts. Anything else is left as it is, for pickle.
    """
    if isinstance(value, Resumable):
        return value.get_state()
    if _is_record(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return {k: state_of(x) for k, x in value.items()} if isinstance(value, dict) else value


def restored(new: Any, state: Any) -> Any:
    """Undo `state_of`, with a newly built value as the pattern. A `Resumable` changes in place."""
    if isinstance(new, Resumable):
        if not isinstance(state, dict):
            raise TypeError(f"the checkpoint holds a {type(state).__name__} in its place")
        new.set_state(state)
        return new
    if not isinstance(state, dict):
        return state
    if _is_record(new):
        names = [field.name for field in dataclasses.fields(new)]
        return dataclasses.replace(new, **{k: restored(getattr(new, k), state[k]) for k in names})
    patterns = new if isinstance(new, dict) else {}
    return {key: restored(patterns.get(key), item) for key, item in state.items()}


def _is_record(value: Any) -> bool:
    """A dataclass of our own. A user's env may be a dataclass too, with more than its fields."""
    return dataclasses.is_dataclass(value) and is_built_in(type(value))
