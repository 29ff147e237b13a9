"""Pickles that stay readable when the project's modules move.

Format 2 refers to our classes by their stable names, and holds a `Resumable` as its state. Format 1
held our objects whole. Each is read as a dict of its attributes, without their leading underscores,
and those are the names under which its class saves its state today.
"""

import io
import pickle
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import cloudpickle

from orchestrator.support.installed import own_packages
from orchestrator.support.names import OLD_NAMES, locate, stable_name

_HEADER = b"format 2\n"


def dumps(value: Any) -> bytes:
    _Pickler(content := io.BytesIO()).dump(value)
    return _HEADER + content.getvalue()


def loads(content: bytes) -> Any:
    """Read a pickle of format 1 or 2."""
    reader = _Unpickler if content.startswith(_HEADER) else Format1Unpickler
    return reader(io.BytesIO(content.removeprefix(_HEADER))).load()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def persistent_id(self, value: Any) -> str | None:
        name = stable_name(value) if isinstance(value, type) else None
        return name if name and name != f"{value.__module__}.{value.__qualname__}" else None


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, name: str) -> Any:
        return locate(name)


class Format1Unpickler(pickle.Unpickler):
    """Reads a pickle of format 1, or any pickle that names no class of ours."""

    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" in OLD_NAMES:
            return locate(f"{module}.{name}")
        # A user's env may hold a policy, such as its opponent's, which must come back alive.
        is_policy = module.startswith("orchestrator.policy.")
        if module.partition(".")[0] in own_packages() and not is_policy:
            return _Attributes
        return super().find_class(module, name)


class _Attributes(dict[str, Any]):
    """Stands in for any of our classes and functions that format 1 names."""

    __hash__ = object.__hash__  # type: ignore[assignment]

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, attributes: Any) -> None:
        if isinstance(attributes, dict):
            self.update(without_underscores(attributes))

    def __reduce__(self) -> NoReturn:
        raise TypeError("it holds an object of an earlier release that cannot be converted")


def without_underscores(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {name.lstrip("_"): value for name, value in attributes.items()}


def renaming(old: str, new: str) -> Callable[[Any, dict[str, Any]], None]:
    """A `__setstate__` for a class that is pickled whole, and whose attribute was renamed."""
    return lambda self, state: vars(self).update(
        {new if name == old else name: value for name, value in state.items()}
    )
