"""Drives RLlib's env runners and learner one rollout at a time.

RLlib's `Algorithm` is left out. It is a second experiment loop, which needs a running Ray, writes
into the home folder, and restores only a part of its state.
"""

import contextlib
import logging
import math
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME, NUM_ENV_STEPS_TRAINED_LIFETIME

from orchestrator import DQN, GROUP, IMPALA, PPO, Job, OffPolicy, Policy, UserError, value_at
from orchestrator.toolkit.backends import (
    UNNORMALISED,
    Format1Unpickler,
    TrainingEnv,
    without_underscores,
)
from orchestrator_rllib import internals
from orchestrator_rllib.cluster import connected, room_for
from orchestrator_rllib.model import Model
from orchestrator_rllib.replay import Replay
from orchestrator_rllib.sampling import RolloutRequest, Runner, Workers

log = logging.getLogger(__name__)


class RLlibTrainer:
    def __init__(self, job: Job, workers: int, address: str | None) -> None:
        self._job, algo = job, job.config.algo
        self._env = cast(TrainingEnv, job.env)
        self._model = Model(job.config, job.env.spaces, job.threads, job.initial, workers)
        config, self.logged = self._model.settings, self._model.logged
        seed = job.config.seed
        self._replay = Replay(algo.buffer_size, seed) if isinstance(algo, OffPolicy) else None
        self._sampler: Runner | Workers
        with contextlib.ExitStack() as stack:
            if workers:
                each = {"CPU": config.num_cpus_per_env_runner}
                stack.enter_context(connected(address, math.ceil(workers * each["CPU"])))
                if (fitting := room_for(each | config.custom_resources_per_env_runner)) < workers:
                    raise UserError(
                        f"backend.workers={workers}: the Ray cluster has room for {fitting}. "
                        "Ask for fewer workers, or for less per worker."
                    )
                self._sampler = Workers(config, self._env, asynchronous=isinstance(algo, IMPALA))
                stack.callback(self._sampler.close)
            else:
                self._sampler = Runner(config=config, env=self._env)
            self._resources = stack.pop_all()

    def step(self) -> Mapping[str, float]:
        job, algo = self._job, self._job.config.algo
        self._model.follow_schedules(job.progress)
        before, random_share = job.env.steps, 0.0
        if isinstance(algo, DQN):
            random_share = value_at(algo.epsilon, job.progress)
        if isinstance(algo, OffPolicy) and before < algo.learning_starts:
            random_share = 1.0
        weights = self._model.module.state_dict()
        arrays = {k: x.cpu().numpy() for k, x in weights.items() if not k.startswith("target.")}
        order = RolloutRequest(arrays, random_share, before, self._env.statistics, self._env.layout)
        episodes = self._sampler.collect(order)
        return self._model.losses(self._learn(episodes, job.env.steps - before))

    def _learn(self, episodes: list[Any], new_steps: int) -> Any:
        algo, steps = self._job.config.algo, self._job.env.steps
        clock = dict.fromkeys(
            (NUM_ENV_STEPS_SAMPLED_LIFETIME, NUM_ENV_STEPS_TRAINED_LIFETIME), steps
        )
        if isinstance(algo, OffPolicy) and self._replay:
            self._replay.add(episodes)
            if steps <= algo.learning_starts:
                return {}
            for _ in range(algo.updates_for(new_steps)):
                batch = self._replay.sample(algo.batch_size, self._job.env, self._model.device)
                internals.update_without_metrics(self._model.learner, batch, clock)
            return self._model.learner.metrics.reduce()
        # A minibatch that is no smaller than the rollout is the whole rollout, as in SB3.
        is_split = isinstance(algo, PPO) and algo.minibatch_size < new_steps
        return self._model.learner.update(
            episodes=episodes,
            timesteps=clock,
            num_epochs=getattr(algo, "epochs", 1),
            minibatch_size=algo.minibatch_size if isinstance(algo, PPO) and is_split else None,
            shuffle_batch_per_epoch=isinstance(algo, PPO),
        )

    def policies(self) -> Mapping[str, Policy]:
        return {GROUP: self._job.env.policy(self._model.network())}

    def save(self, folder: Path) -> None:
        runner = self._sampler.snapshot() if isinstance(self._sampler, Runner) else None
        self._model.save(folder, runner=runner, **{UNNORMALISED: True})
        if self._replay:
            with (folder / "replay.pkl").open("wb") as file:
                pickle.dump(self._replay.get_state(), file, protocol=5)

    def restore(self, folder: Path, fresh_episodes: bool) -> None:
        saved = self._model.restore(folder)
        runner = without_underscores(saved["runner"] or {})
        if self._replay:
            with (folder / "replay.pkl").open("rb") as file:
                self._replay.set_state(Format1Unpickler(file).load())
            if UNNORMALISED not in saved:
                self._replay.unnormalise(self._job.env, runner.get("ongoing_episodes", []))
        if isinstance(self._sampler, Runner):
            self._sampler.restore(runner, fresh_episodes)
        else:
            log.info("Ray workers keep no state, so training goes on from fresh episodes.")

    def close(self) -> None:
        self._resources.close()
