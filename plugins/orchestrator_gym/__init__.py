"""CartPole, any Gymnasium id, any PettingZoo parallel env, and your own env class."""

from pathlib import Path

from orchestrator import hookimpl


@hookimpl
def orchestrator_config_dir() -> Path:
    return Path(__file__).with_name("conf")
