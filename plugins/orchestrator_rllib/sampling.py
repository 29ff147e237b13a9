"""Rollouts from RLlib's env runners, in this process or in Ray workers."""

import logging
import time
import traceback
from dataclasses import dataclass
from typing import Any

import torch
from gymnasium.wrappers.vector import DictInfoToList
from ray.rllib.connectors.common import NumpyToTensor
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.columns import Columns
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

from orchestrator import Config, OffPolicy, RunError, UserError
from orchestrator.toolkit.backends import ActionNoise, Layout, Statistics, TrainingEnv
from orchestrator.toolkit.workers import define_in_script
from orchestrator_rllib import internals

log = logging.getLogger(__name__)
MAX_LOSSES_IN_A_ROW = 10


@dataclass(frozen=True)
class RolloutRequest:
    """All that a runner needs for a rollout, so that a restarted worker needs no other set-up."""

    weights: dict[str, Any]
    random_share: float
    steps: int
    statistics: Statistics
    layout: Layout


class _Normalise(ConnectorV2):
    """Normalises the module's input only. The episodes keep what goes into the replay buffer."""

    def __init__(self, env: TrainingEnv) -> None:
        super().__init__()
        self._env = env

    def __call__(self, *, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        batch[Columns.OBS] = self._env.normalise_observations(batch[Columns.OBS])
        return batch


class Runner(internals.RunnerInternals, SingleAgentEnvRunner):
    """RLlib's runner on the core's env: the job's own, or in a worker a share of its copies."""

    def __init__(self, *, config: Any, env: TrainingEnv | None = None, **kwargs: Any) -> None:
        self._ours: Config = config.env_config["config"]
        index = kwargs.get("worker_index") or 0
        if env is None:
            torch.set_num_threads(1)
            define_in_script(config.env_config["from_script"])
            copies = len(range(index - 1, self._ours.env.num_envs, config.num_env_runners))
            env = TrainingEnv(self._ours, copies, stream=index)
        self._training_env = env
        internals.speed_up_connectors()
        super().__init__(config=config, **kwargs)
        self.module.eval()
        if isinstance(self._ours.algo, OffPolicy):
            env.defer_normalising()
            self.add_connector(_Normalise(env), before=NumpyToTensor)
        self._noise = ActionNoise.of(self._ours.algo, env, self._ours.seed + index)
        if self._noise:
            self.module.noise = lambda: self._noise and self._noise.draw(env.episode_starts)

    def make_env(self) -> None:
        self.env, self.num_envs = DictInfoToList(self._training_env), self._training_env.num_envs

    def collect(self, order: RolloutRequest) -> list[Any]:
        self.module.load_state_dict({k: torch.tensor(x) for k, x in order.weights.items()})
        self.module.random_share = order.random_share
        episodes: list[Any] = self.sample(
            num_timesteps=self._ours.algo.rollout_steps * self.num_envs
        )
        self.forget_metrics()
        return episodes

    def collect_for_driver(self, order: RolloutRequest) -> Any:
        """Return an error instead of raising it, or Ray would restart the worker endlessly."""
        env = self._training_env
        env.steps, env.statistics, env.layout = order.steps, order.statistics, order.layout
        try:
            return self.collect(order), env.report()
        except (UserError, RunError) as error:
            return error
        except Exception:
            return RuntimeError(f"In a Ray worker:\n{traceback.format_exc()}")

    def snapshot(self) -> dict[str, Any]:
        return self.episodes_state() | {"noise": self._noise and self._noise.get_state()}

    def restore(self, snapshot: dict[str, Any], fresh_episodes: bool) -> None:
        self.restore_episodes(snapshot, fresh_episodes)
        if self._noise:
            self._noise.set_state(snapshot["noise"])


class Workers:
    """Remote runners, which Ray replaces when they die."""

    def __init__(self, config: Any, env: TrainingEnv, asynchronous: bool) -> None:
        self._group = internals.start_runners(config)
        self._env, self._asynchronous = env, asynchronous
        self._wanted: int = config.num_env_runners
        self._missing = self._losses_in_a_row = 0

    def collect(self, order: RolloutRequest) -> list[Any]:
        while not (replies := self._ask(order)):
            if self._losses_in_a_row > MAX_LOSSES_IN_A_ROW * self._wanted:
                raise RuntimeError("The Ray workers die again and again without a rollout.")
            time.sleep(0.01)
        self._losses_in_a_row = 0
        episodes = []
        for reply in replies:
            if isinstance(reply, Exception):
                raise reply
            episodes += reply[0]
            self._env.absorb(reply[1])
        return episodes

    def _ask(self, order: RolloutRequest) -> list[Any]:
        group = self._group
        if self._missing:
            # With no worker left there is nothing to do but wait for one.
            waits = self._missing == self._wanted
            if internals.replace_dead_runners(group, 30 if waits else 0.05):
                log.info("A Ray worker was replaced.")
            elif waits:
                self._losses_in_a_row += self._wanted
        healthy = group.num_healthy_remote_workers()
        request = {"func": "collect_for_driver", "kwargs": {"order": order}}
        if self._asynchronous:
            replies = group.foreach_env_runner_async_fetch_ready(**request, tag="rollout")
        else:
            replies = group.foreach_env_runner(**request, local_env_runner=False)
        self._missing = self._wanted - group.num_healthy_remote_workers()
        if lost := healthy - group.num_healthy_remote_workers():
            self._losses_in_a_row += lost
            log.warning("A Ray worker died. Training goes on while it is replaced.")
        return list(replies)

    def close(self) -> None:
        self._group.stop()
