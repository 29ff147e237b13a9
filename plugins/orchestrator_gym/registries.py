"""Ids that exist only once a package has been imported."""

import importlib
import importlib.util
import re
from collections.abc import Collection
from typing import NamedTuple

from orchestrator import UserError


class Package(NamedTuple):
    module: str
    on_pypi: str
    ids: str
    """A pattern for the beginning of its ids."""


GYMNASIUM = (
    Package("ale_py", "ale-py", r"ALE/|\w+(NoFrameskip|Deterministic)-v"),
    Package("minigrid", "minigrid", "MiniGrid-|BabyAI-"),
    Package(
        "highway_env",
        "highway-env",
        "(highway|merge|roundabout|parking|intersection|racetrack|exit|two-way|u-turn|lane-keeping)-",
    ),
)
PETTINGZOO = (Package("mpe2", "mpe2", r"mpe/|(mpe2?\.\w+|(simple|collect_treasure)\w*)_v\d+$"),)


def is_from(packages: Collection[Package], env_id: str) -> bool:
    return any(re.match(package.ids, env_id, re.IGNORECASE) for package in packages)


def register(packages: Collection[Package], env_id: str) -> None:
    """Import the package that the id looks to be from."""
    for package in (x for x in packages if is_from([x], env_id)):
        if importlib.util.find_spec(package.module) is None:
            raise UserError(f"env.id={env_id} needs a package. Run: pip install {package.on_pypi}")
        importlib.import_module(package.module)
