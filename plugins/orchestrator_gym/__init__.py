"""CartPole, any Gymnasium id, any PettingZoo parallel env, and your own env class."""

from pathlib import Path

import lazy_loader

from orchestrator import hookimpl

# Configs name these classes by the package alone.
__getattr__, *_ = lazy_loader.attach(
    __name__, submod_attrs={"pettingzoo_task": ["PettingZooTask"], "task": ["GymTask"]}
)


@hookimpl
def orchestrator_config_dir() -> Path:
    return Path(__file__).with_name("conf")
