"""Try an env with random actions for a few seconds, and name what is wrong with it.

  python -m orchestrator check env=gym env.id=my_module:MyEnv

  env=NAME, env.KEY=, simulator=NAME   as for training, and so are --config-dir and its like
  steps=N, seconds=S                   the check ends at the first of these (2000, 3)

The exit code is 2 if there is a fault.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from orchestrator.cli.hydra_flags import read_flags
from orchestrator.cli.options import Options, read_options
from orchestrator.config import compose
from orchestrator.config.session import own_config_dirs
from orchestrator.policy.policy import GROUP
from orchestrator.support.errors import UserError


@dataclass
class CheckOptions(Options):
    steps: Annotated[int, Field(ge=1)] = 2000
    seconds: Annotated[float, Field(gt=0)] = 3.0


def main(words: Sequence[str]) -> int:
    with own_config_dirs():
        flags, words = read_flags(words)
        options, overrides = read_options(CheckOptions, words, passes=lambda key: True)
        if flags.multirun or flags.cfg or flags.info:
            raise UserError("check tries one env. Leave out -m, --cfg and --info.")
        task = compose.compose_config(overrides, flags.start(None)).training_task
    from orchestrator.evaluation.checker import check_env

    findings = check_env(task, options.steps, options.seconds)
    for name, group in findings.groups.items():
        if name != GROUP:
            print(f"group         {name}, of up to {group.slots:,} agents")
        print(f"observations  {group.observation_space}\nactions       {group.action_space}")
    print(f"tried         {findings.steps:,} steps, in which {findings.episodes:,} episodes ended")
    if faults := [fault for fault in (findings.fatal, *findings.faults.values()) if fault]:
        raise UserError("\n       ".join(faults))
    if not findings.episodes:
        print("No episode ended. If none ever does, set env.wrappers.max_episode_steps=N.")
    print("No faults found.")
    return 0
