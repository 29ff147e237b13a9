"""The names by which configs and checkpoints refer to classes.

A class that its package exports is stored as `package.Name`, so its module is free to move.
"""

import importlib
import itertools
import re
import sys
from typing import Any

from orchestrator.support.errors import UserError, unknown
from orchestrator.support.installed import own_packages

MAIN = "__main__"
_MODULES_IN_FORMAT_1 = {
    "orchestrator.agents": "Agents Group MultiAgentTask Scenes",
    "orchestrator.algorithms": "A2C APPO Algorithm DQN IMPALA PPO SAC TD3",
    "orchestrator.backend": "Backend Experience Spaces",
    "orchestrator.config.schema": "Config",
    "orchestrator.envs.batch": "_Unbatched=Unbatched",
    "orchestrator.envs.wrappers": (
        "_MaxAndSkip=MaxAndSkip _ReportRawReward=Scorekeeper _Tally=Tally"
    ),
    "orchestrator.errors": "RunError UserError",
    "orchestrator.evaluation": "Evaluation",
    "orchestrator.rollouts.trajectory": "Trajectory",
    "orchestrator.runs.loading": "load_policy",
    "orchestrator.schedules": "value_at",
    "orchestrator.sweeps.processes": "Processes",
    "orchestrator.task": "Episode Outcome Task Wrappers",
    "orchestrator_circuits.simulator": "NgspiceSimulator TableSimulator",
    "orchestrator_circuits.sizing_task": "SizingTask=CircuitTask",
    "orchestrator_circuits.task": "CircuitTask OpampTask",
    "orchestrator_gym.pettingzoo_task": "PettingZooTask",
    "orchestrator_gym.task": "GymTask",
    "orchestrator_rllib.backend": "RLlib",
    "orchestrator_rllib.launcher": "RayLauncher",
    "orchestrator_sb3.backend": "StableBaselines3",
    "orchestrator_traffic.lights.accounts": "Books=GridAccounts",
    "orchestrator_traffic.lights.layout": "Traffic=GridTraffic",
    "orchestrator_traffic.lights.network_task": "NetworkTask",
    "orchestrator_traffic.lights.task": "GridCavTask GridTask LightsTask",
    "orchestrator_traffic.roads.highway_tasks": "BottleneckTask HighwayTask MergeTask",
    "orchestrator_traffic.roads.road": "Traffic=RoadTraffic",
    "orchestrator_traffic.roads.task": "RoadTask",
    "orchestrator_traffic.roads.track_tasks": "FigureEightTask RingTask TrackTask",
    "orchestrator_traffic.simulator": "NativeSimulator SumoSimulator",
    "orchestrator_traffic.task": "TrafficTask",
}
"""The names that each module had. `Old=New` is a class that has been renamed."""
OLD_NAMES = {
    f"{module}.{name.split('=')[0]}": f"{module.split('.')[0]}.{name.split('=')[-1]}"
    for module, names in _MODULES_IN_FORMAT_1.items()
    for name in names.split()
}
"""Format 1 named classes by their modules, and so may a user's own config. Only add to this."""


def current_name(name: str) -> str:
    return OLD_NAMES.get(name.replace(":", "."), name)


def is_built_in(cls: type) -> bool:
    return str(cls.__module__).partition(".")[0] in own_packages()


def stable_name(cls: type) -> str:
    """`package.Name` for a class of ours that its package exports. Else `package.module.Name`."""
    package, name = str(cls.__module__).partition(".")[0], cls.__qualname__
    is_exported = is_built_in(cls) and getattr(sys.modules[package], name, None) is cls
    return f"{package if is_exported else cls.__module__}.{name}"


def importable_name(made: Any) -> str:
    """The object's `module:Name`.

    An object that cannot be imported, such as a lambda, is first given a name in `__main__`.
    """
    module, name = getattr(made, "__module__", MAIN), getattr(made, "__name__", "")
    if getattr(sys.modules.get(module), name, None) is made:
        return f"{module}:{name}"
    stem = f"_{name if name.isidentifier() else 'env'}"
    known = vars(sys.modules[MAIN])
    free = (f"{stem}{n or ''}" for n in itertools.count())
    known[name := next(x for x in free if known.get(x, made) is made)] = made
    return f"{MAIN}:{name}"


def defined_in_script(value: Any) -> dict[str, Any]:
    """The objects of `__main__` that the value's repr names.

    A worker process cannot import them, so they must be sent to it.
    """
    known = vars(sys.modules[MAIN])
    return {x: known[x] for x in re.findall(rf"{MAIN}[:.](\w+)", repr(value)) if x in known}


def define_in_script(objects: dict[str, Any]) -> None:
    """Put the objects that `defined_in_script` found into a worker's own `__main__`."""
    vars(sys.modules[MAIN]).update(objects)


def locate(target: str) -> Any:
    """The object named by `module.Name` or `module:Name`."""
    target = current_name(target)
    module, _, name = target.rpartition(":" if ":" in target else ".")
    try:
        found = importlib.import_module(module)
    except Exception as error:
        raise UserError(
            f"Cannot import '{target}' ({type(error).__name__}: {error}). Name it as module:Class, "
            "with the module installed or in the working folder."
        ) from error
    if module == MAIN and not hasattr(found, name):
        raise UserError(
            f"{name} was defined in a script or a notebook, so it exists only there. Put it into a "
            f"module, and name it as module:{name}, such as in env.id=my_env:{name}."
        )
    if not hasattr(found, name):
        raise unknown(f"name in {module}", name, (n for n in dir(found) if n[0] != "_"))
    return getattr(found, name)


def locate_subclass(key: str, target: str, *bases: type) -> Any:
    """The class that a setting names, which must derive from one of the bases."""
    found = locate(target)
    if not (isinstance(found, type) and issubclass(found, bases)):
        wanted = " or ".join(f"{base.__module__}.{base.__name__}" for base in bases)
        raise UserError(f"{key}={target}: with these settings it must be a subclass of {wanted}.")
    return found
