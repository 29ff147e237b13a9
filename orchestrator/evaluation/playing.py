"""Plays one episode per case, on scenes that each take the next case when theirs has ended.

Every case is played to its end, so short episodes are no more likely to be counted than long ones.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from orchestrator.envs.scenes import Decide, GroupPlayer, MonitoredScenes, View
from orchestrator.policy.layout import Array
from orchestrator.policy.policy import GROUP, Decision
from orchestrator.roles.task import Case, Task
from orchestrator.support.nests import take

ENDLESS = 10_000
"""Steps after which an episode is cut, if neither the env nor the config gives a time limit."""

Rule = Callable[[Any], Any]
"""A baseline: from a batch of observations to actions, or with groups from a `View` to theirs."""


@dataclass(frozen=True)
class Step:
    """One step of all scenes. While it is yielded, the scenes show what came of it."""

    before: View
    newcomers: Mapping[str, Array]
    """Who acted for the first time."""
    decisions: Mapping[str, Decision | None]
    ended: Array
    info: dict[str, Any]


class CaseRunner:
    def __init__(
        self, task: Task, cases: Sequence[Case], copies: int, limit: int | None = None
    ) -> None:
        self.cases, self._waiting = cases, iter(range(len(cases)))
        self.scenes = scenes = MonitoredScenes(task, min(copies, len(cases)), quiet=True)
        self.has_limit = bool(limit or scenes.limit)
        scenes.limit = limit or scenes.limit or ENDLESS
        self.playing = np.full(scenes.copies, -1)
        """Each scene's case number, or -1 if no case was left for it."""

    def play(
        self, players: Mapping[str, Decide] | Rule, on_reset: Callable[[], None] = lambda: None
    ) -> Iterator[Step]:
        scenes, deciders = self.scenes, {} if callable(players) else players
        groups = {name: GroupPlayer(decide, scenes, name) for name, decide in deciders.items()}
        seed: int | None = int(self.cases[0].get("seed", 0))
        ended = np.ones(scenes.copies, bool)
        while True:
            if np.count_nonzero(ended):
                if (options := self._next_cases(ended)) is None:
                    return
                scenes.reset(seed, options)
                seed = None
                on_reset()
            before, newcomers = scenes.view, dict(scenes.newcomers)
            actions = {name: group.actions() for name, group in groups.items()}
            ended, info = scenes.step(self._follow(players) if callable(players) else actions)
            yield Step(before, newcomers, {k: x.decision for k, x in groups.items()}, ended, info)

    def _follow(self, rule: Rule) -> Any:
        view = self.scenes.view
        if self.scenes.has_groups:
            return rule(view)
        return {GROUP: np.asarray(rule(take(view[GROUP].observations, np.s_[:, 0])))[:, None]}

    def _next_cases(self, free: Array) -> dict[str, Any] | None:
        """Give each free scene its next case. Returns the reset's options, or None at the end."""
        self.playing[free] = [next(self._waiting, -1) for _ in range(np.count_nonzero(free))]
        if self.playing.max() < 0:
            return None
        pairs = zip(self.playing, free, strict=True)
        chosen = [self.cases[n] if n >= 0 and is_free else None for n, is_free in pairs]
        options: dict[str, Any] = {"cases": chosen} | ({} if free.all() else {"reset_mask": free})
        if getattr(self.scenes.env, "metadata", {}).get("can_idle"):
            options["idle"] = self.playing < 0
        return options

    def close(self) -> None:
        self.scenes.close()
