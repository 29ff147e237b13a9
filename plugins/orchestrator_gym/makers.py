"""The class or function of the user's that makes an env."""

import inspect
from collections.abc import Mapping
from typing import Any

from orchestrator import UserError
from orchestrator.toolkit.support import unknown


def _takes(maker: Any, key: str) -> bool:
    parameters = inspect.signature(maker).parameters
    return key in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def rendering(maker: Any, renders: bool) -> dict[str, Any]:
    """The argument that makes the env draw into arrays, if that is wanted and it takes one."""
    return {"render_mode": "rgb_array"} if renders and _takes(maker, "render_mode") else {}


def check_kwargs(env_id: str, maker: Any, kwargs: Mapping[str, Any]) -> None:
    if not callable(maker):
        raise UserError(f"env.id={env_id} is neither a class nor a function.")
    for key in kwargs:
        if not _takes(maker, key):
            known = (f"env.kwargs.{name}" for name in inspect.signature(maker).parameters)
            raise unknown("key", f"env.kwargs.{key}", known)
