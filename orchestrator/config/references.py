"""Text that a config takes from the environment is stored as `${oc.env:NAME}`, not as its value.

Numbers are stored as they were used.
"""

import os
import re
from typing import Any, cast

from orchestrator.confidential import treat_as_secret
from orchestrator.errors import UserError

_WRITTEN_AS: dict[str, str] = {}


def variables(tree: Any) -> set[str]:
    """Those that the tree reads."""
    return set(re.findall(r"\$\{\s*oc\.env\s*:\W*(\w+)", repr(tree)))


def resolved(tree: dict[str, Any]) -> dict[str, Any]:
    """The tree with its interpolations filled in."""
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException

    try:
        filled = OmegaConf.to_container(OmegaConf.create(tree), resolve=True)
    except OmegaConfBaseException as error:
        raise UserError(" ".join(str(error).partition("object_type=")[0].split())) from error
    _remember(tree, filled, {k: os.environ[k] for k in variables(tree) if os.environ.get(k)})
    return cast(dict[str, Any], filled)


def _remember(written: Any, filled: Any, environment: dict[str, str]) -> None:
    if isinstance(written, dict):
        written, filled = list(written.values()), list(filled.values())
    if isinstance(written, list):
        for pair in zip(written, filled, strict=True):
            _remember(*pair, environment)
    elif isinstance(filled, str) and filled != written:
        for name, value in environment.items():
            if value in filled:
                _WRITTEN_AS[filled] = written
                treat_as_secret(name)


def as_written(value: Any) -> Any:
    """Undo `resolved` for text that came from the environment."""
    if isinstance(value, dict):
        return {key: as_written(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_written(item) for item in value]
    return _WRITTEN_AS.get(value, value) if isinstance(value, str) else value
