"""The env and the trainer of a multi-agent run, as the loop knows them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from orchestrator.envs.scenes import GroupPlayer, MonitoredScenes
from orchestrator.envs.snapshots import restore_episodes, save_episodes
from orchestrator.envs.training import Report, training_seed
from orchestrator.policy.policy import Policy
from orchestrator.roles.algorithms import DQN
from orchestrator.roles.backend import Config, GroupJob
from orchestrator.support.pickling import dumps, loads
from orchestrator.support.resumable import Resumable
from orchestrator.training.groups.experience import Collector
from orchestrator.training.groups.replay import Replay
from orchestrator.training.groups.slots import Slots


class TrainingScenes(Resumable):
    """`given` has the policy of each group that is frozen or starts from another run."""

    saved: ClassVar = {
        "steps": "steps",
        "stream": "_stream",
        "report": "_report",
        "collectors": "collectors",
    }

    def __init__(self, config: Config, given: Mapping[str, Policy], stream: int) -> None:
        task = config.training_task
        self._config, self._stream = config, stream
        self._scenes = MonitoredScenes(task, task.num_envs)
        self.collectors: dict[str, Slots] = {}
        self._frozen: dict[str, GroupPlayer] = {}
        for name, group in self._scenes.groups.items():
            settings = config.group(name)
            if settings.frozen:
                self._frozen[name] = GroupPlayer(given[name].act, self._scenes, name)
                continue
            own = config.for_group(name)
            self.collectors[name] = collector = (
                Replay(own, group, (config.seed, stream, len(self.collectors)))
                if isinstance(own.algo, DQN)
                else Collector(own, group, settings.centralized_critic)
            )
            if name in given:
                collector.take_over(given[name])
        self.steps, self._report, self._is_running = 0, Report(), False

    def advance(self, trainers: Mapping[str, Any]) -> None:
        """One step of every scene. Those that end begin anew."""
        scenes = self._scenes
        if not self._is_running:
            scenes.reset(training_seed(self._config.seed, self._stream, self.steps), {})
            self._begin(np.ones(scenes.copies, bool))
        actions = {name: player.actions() for name, player in self._frozen.items()}
        actions |= {name: x.act(trainers[name]) for name, x in self.collectors.items()}
        ended, info = scenes.step(actions)
        for name, collector in self.collectors.items():
            collector.follow(trainers[name], scenes.view[name], ended)
        self.steps += scenes.copies
        self._report.add_info(self._config.env.log_info, info, np.ones(scenes.copies, bool))
        if ended.any():
            returns = {f"return_{name}": x[ended] for name, x in scenes.returns.items()}
            self._report.add("return", np.sum(list(returns.values()), axis=0))
            self._report.add("episode_length", scenes.lengths[ended])
            for name, values in returns.items():
                self._report.add(name, values)
            scenes.reset(None, {"reset_mask": ended})
            self._begin(ended)

    def _begin(self, mask: np.typing.NDArray[np.bool_]) -> None:
        self._is_running = True
        for name, collector in self.collectors.items():
            collector.begin(self._scenes.view[name], mask)

    def report(self) -> Report:
        report, self._report = self._report, Report()
        return report

    def snapshot(self) -> bytes:
        frames = {name: player.states for name, player in self._frozen.items()}
        return dumps((self.get_state(), frames, save_episodes(self._scenes)))

    def restore(self, snapshot: bytes, fresh_episodes: bool) -> bool:
        """Returns whether the running episodes came back."""
        own, frames, episodes = loads(snapshot)
        is_format_1, scenes = isinstance(own, tuple), self._scenes
        names = ("steps", "stream", "report", "collectors")
        self.set_state(dict(zip(names, own, strict=True)) if is_format_1 else own)
        if not fresh_episodes:
            self._is_running = restore_episodes(scenes, episodes, scenes.make_env) is not None
        for name, player in self._frozen.items() if self._is_running else ():
            player.states = frames[name]
            if is_format_1:  # It holds who acted last, in place of who is new.
                acted, player.states = frames[name]
                scenes.newcomers[name] = ~acted | (scenes.lengths == 0)[:, None]
        return self._is_running

    def close(self) -> None:
        self._scenes.close()


class GroupsTrainer:
    """The Trainer of a multi-agent run: one of the backend's for each group that learns."""

    def __init__(
        self, config: Config, env: TrainingScenes, given: Mapping[str, Policy], threads: int
    ) -> None:
        self._config, self._env, self._given = config, env, given
        self._trainers: dict[str, Any] = {}
        backend = config.backend
        build = backend.build_replay_group if isinstance(config.algo, DQN) else backend.build_group
        for name, collector in env.collectors.items():
            own, initial = config.for_group(name), given[name].network if name in given else None
            self._trainers[name] = build(GroupJob(own, collector.spaces, threads, initial))

    def step(self) -> Mapping[str, float]:
        progress = min(1.0, self._env.steps / self._config.train.steps)
        losses: dict[str, float] = {}
        for _ in range(self._config.algo.rollout_steps):
            self._env.advance(self._trainers)
        for name, trainer in self._trainers.items():
            own = self._env.collectors[name].teach(trainer, progress)
            losses |= {f"{name}/{key}": value for key, value in own.items()}
        return losses

    def logged(self) -> Mapping[str, float]:
        own: dict[str, Mapping[str, float]]
        own = {name: getattr(x, "logged", dict)() for name, x in self._trainers.items()}
        return {f"{key}/{name}": x for name, values in own.items() for key, x in values.items()}

    def policies(self) -> Mapping[str, Policy]:
        collectors = self._env.collectors
        learnt = {name: collectors[name].policy(x.network()) for name, x in self._trainers.items()}
        return dict(sorted({**self._given, **learnt}.items()))

    def save(self, folder: Path) -> None:
        for name, trainer in self._trainers.items():
            (folder / name).mkdir()
            trainer.save(folder / name)

    def restore(self, folder: Path, fresh_episodes: bool) -> None:
        for name, trainer in self._trainers.items():
            trainer.restore(folder / name)

    def close(self) -> None:
        """A group's trainer holds nothing but memory."""
