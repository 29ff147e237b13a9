"""Text that a config takes from the environment is stored as `${oc.env:NAME}`, not as its value.

Numbers are stored as they were used.
"""

import os
import re
from typing import Any, cast

from orchestrator.support.confidential import treat_as_secret
from orchestrator.support.errors import UserError

Place = tuple[str | int, ...]
_WRITTEN_AS: dict[tuple[Place, str], str] = {}


def environment_variables(tree: Any) -> set[str]:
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
    _remember(
        tree, filled, {k: os.environ[k] for k in environment_variables(tree) if os.environ.get(k)}
    )
    return cast(dict[str, Any], filled)


def _remember(written: Any, filled: Any, environment: dict[str, str], place: Place = ()) -> None:
    if isinstance(written, dict | list):
        for key in written if isinstance(written, dict) else range(len(written)):
            _remember(written[key], filled[key], environment, (*place, key))
    elif filled != written and isinstance(filled, str | dict | list):
        # The value may have come from the environment through another key's interpolation.
        used = [
            k
            for k, x in environment.items()
            if k in environment_variables(written) or x in str(filled)
        ]
        if used:
            _WRITTEN_AS[place, repr(filled)] = written
            treat_as_secret(used)


def as_written(value: Any, place: Place = ()) -> Any:
    """Undo `resolved` for what came from the environment."""
    if (place, repr(value)) in _WRITTEN_AS:
        return _WRITTEN_AS[place, repr(value)]
    if isinstance(value, dict):
        return {key: as_written(item, (*place, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [as_written(item, (*place, index)) for index, item in enumerate(value)]
    return value
