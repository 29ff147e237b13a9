"""The state of a user's subclass or callback, so that a resume goes on exactly."""

import io
import logging
import pickle
from collections.abc import Collection, Mapping
from typing import Any

import cloudpickle

from orchestrator.support.errors import warn_once

log = logging.getLogger(__name__)


class AddedState:
    """The attributes that an object has beyond the library's `usual` ones, and numbers that it
    changes among those. They may refer to the `shared` objects, which are saved elsewhere."""

    def __init__(self, owner: Any, usual: Collection[str], shared: list[Any]) -> None:
        self._owner, self._usual, self._shared = owner, usual, shared
        self._first = {k: x for k, x in vars(owner).items() if isinstance(x, int | float)}

    def save(self) -> bytes:
        own = {
            name: value
            for name, value in vars(self._owner).items()
            if name not in self._usual
            or (isinstance(value, int | float) and value != self._first.get(name, value))
        }
        try:
            return self._dumps(own)
        except Exception:
            return self._dumps({name: x for name, x in own.items() if self._can_save(name, x)})

    def restore(self, saved: bytes) -> None:
        reader = pickle.Unpickler(io.BytesIO(saved))
        reader.persistent_load = self._shared.__getitem__  # type: ignore[method-assign]
        _put_back(vars(self._owner), reader.load())

    def _dumps(self, value: Any) -> bytes:
        places = {id(x): index for index, x in enumerate(self._shared) if x is not None}

        class Writer(cloudpickle.Pickler):  # type: ignore[misc]
            def persistent_id(self, found: Any) -> int | None:
                return places.get(id(found))

        Writer(content := io.BytesIO()).dump(value)
        return content.getvalue()

    def _can_save(self, name: str, value: Any) -> bool:
        try:
            self._dumps(value)
        except Exception as error:
            owner = type(self._owner).__name__
            warn_once(log, f"{owner}.{name} cannot be saved ({error}). A resume starts it anew.")
            return False
        return True


def _put_back(current: dict[Any, Any], saved: Mapping[Any, Any]) -> None:
    """Modules, optimisers and parameters are filled in place, since others refer to them."""
    for name, value in saved.items():
        present: Any = current.get(name)
        if present is value:
            continue
        if hasattr(present, "load_state_dict"):
            present.load_state_dict(value.state_dict())
        elif getattr(present, "requires_grad", False) and present.is_leaf:
            present.data.copy_(value.data)
        elif isinstance(present, dict) and isinstance(value, dict):
            for key in present.keys() - value.keys():
                del present[key]
            _put_back(present, value)
        else:
            current[name] = value
