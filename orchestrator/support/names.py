"""The names by which configs and checkpoints refer to classes.

A class that its package exports is stored as `package.Name`, so its module is free to move.
"""

import importlib
import sys
from typing import Any

from orchestrator.support.errors import UserError, unknown
from orchestrator.support.installed import own_packages

OLD_NAMES = {
    **{
        f"orchestrator.algorithms.{name}": f"orchestrator.{name}"
        for name in ("A2C", "APPO", "DQN", "IMPALA", "PPO", "SAC", "TD3")
    },
    "orchestrator.agents.Agents": "orchestrator.Agents",
    "orchestrator.agents.Group": "orchestrator.Group",
    "orchestrator.config.schema.Config": "orchestrator.Config",
    "orchestrator.envs.batch._Unbatched": "orchestrator.Unbatched",
    "orchestrator.envs.wrappers._MaxAndSkip": "orchestrator.MaxAndSkip",
    "orchestrator.envs.wrappers._ReportRawReward": "orchestrator.Scorekeeper",
    "orchestrator.envs.wrappers._Tally": "orchestrator.Tally",
    "orchestrator.sweeps.processes.Processes": "orchestrator.Processes",
    "orchestrator.task.Wrappers": "orchestrator.Wrappers",
    "orchestrator_circuits.simulator.NgspiceSimulator": "orchestrator_circuits.NgspiceSimulator",
    "orchestrator_circuits.simulator.TableSimulator": "orchestrator_circuits.TableSimulator",
    "orchestrator_circuits.sizing_task.SizingTask": "orchestrator_circuits.CircuitTask",
    "orchestrator_circuits.task.CircuitTask": "orchestrator_circuits.CircuitTask",
    "orchestrator_circuits.task.OpampTask": "orchestrator_circuits.OpampTask",
    "orchestrator_gym.pettingzoo_task.PettingZooTask": "orchestrator_gym.PettingZooTask",
    "orchestrator_gym.task.GymTask": "orchestrator_gym.GymTask",
    "orchestrator_rllib.backend.RLlib": "orchestrator_rllib.RLlib",
    "orchestrator_rllib.launcher.RayLauncher": "orchestrator_rllib.RayLauncher",
    "orchestrator_sb3.backend.StableBaselines3": "orchestrator_sb3.StableBaselines3",
    "orchestrator_traffic.lights.accounts.Books": "orchestrator_traffic.GridAccounts",
    "orchestrator_traffic.lights.layout.Traffic": "orchestrator_traffic.GridTraffic",
    "orchestrator_traffic.roads.road.Traffic": "orchestrator_traffic.RoadTraffic",
    **{
        f"orchestrator_traffic.{module}.{name}": f"orchestrator_traffic.{name}"
        for module, names in {
            "lights.network_task": ("NetworkTask",),
            "lights.task": ("GridCavTask", "GridTask", "LightsTask"),
            "roads.highway_tasks": ("BottleneckTask", "HighwayTask", "MergeTask"),
            "roads.task": ("RoadTask",),
            "roads.track_tasks": ("FigureEightTask", "RingTask", "TrackTask"),
            "simulator": ("NativeSimulator", "SumoSimulator"),
            "task": ("TrafficTask",),
        }.items()
        for name in names
    },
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
    if not hasattr(found, name):
        raise unknown(f"name in {module}", name, (n for n in dir(found) if n[0] != "_"))
    return getattr(found, name)
