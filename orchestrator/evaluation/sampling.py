"""A few real observations of an env, to check a converted policy on."""

from contextlib import closing
from typing import Any

from orchestrator.evaluation.playing import CaseRunner
from orchestrator.evaluation.rollouts.actors import Generators, uniform
from orchestrator.roles.agents import Group
from orchestrator.roles.task import Task
from orchestrator.support.nests import take


def sample_group(task: Task, name: str, steps: int) -> tuple[Group, list[tuple[Any, Any]]]:
    """The group, and what one of its agents sees in random play: batches of one, with masks."""
    seen: list[tuple[Any, Any]] = []
    with closing(CaseRunner(task, next(iter(task.cases("train", steps).values())), 1)) as runner:
        groups = runner.scenes.groups
        players = {key: uniform(x, Generators(0, runner, key)) for key, x in groups.items()}
        for step in runner.play(players):
            agents = step.before[name]
            for slot in agents.present[0].nonzero()[0][:1]:
                row = 0, slice(slot, slot + 1)
                masks = None if agents.masks is None else agents.masks[row]
                seen.append((take(agents.observations, row), masks))
            if len(seen) == steps:
                break
    return groups[name], seen
