"""Plays one scene per case to its end."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing

import numpy as np

from orchestrator.envs.batch import info_row
from orchestrator.envs.scenes import Actors, Stage, View
from orchestrator.evaluation.playing import ENDLESS, Dealer
from orchestrator.policy.layout import Array
from orchestrator.policy.policy import Policy
from orchestrator.roles.agents import MultiAgentTask
from orchestrator.roles.task import Case, Episode

Rule = Callable[[View], Mapping[str, Array]]


def play_scenes(
    task: MultiAgentTask, players: Mapping[str, Policy] | Rule, cases: Sequence[Case], copies: int
) -> Iterator[tuple[int, Episode, dict[str, float]]]:
    """Each case's number, its episode and its return by group, as they end."""
    limit = task.wrappers.max_episode_steps or ENDLESS
    with closing(Stage(task, copies, limit, quiet=True)) as stage:
        policies = {} if callable(players) else players
        actors = {name: Actors(x, stage.groups[name], copies) for name, x in policies.items()}
        dealer, ended = Dealer(cases, copies), np.ones(copies, bool)
        while True:
            if ended.any():
                if (dealt := dealer.deal(ended)) is None:
                    return
                stage.reset(**dealt)
            actions = {name: act(stage.view[name], ended) for name, act in actors.items()}
            ended, info = stage.step(players(stage.view) if callable(players) else actions)
            for scene in np.flatnonzero(ended & (dealer.playing >= 0)).tolist():
                number, length = int(dealer.playing[scene]), int(stage.lengths[scene])
                returns = {name: float(x[scene]) for name, x in stage.returns.items()}
                is_over = not any(x.going_on[scene].any() for x in stage.view.values())
                episode = Episode(
                    cases[number], sum(returns.values()), length, is_over, info_row(info, scene)
                )
                yield number, episode, returns
