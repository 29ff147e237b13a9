"""RLlib's PPO and DQN learners for one group of agents.

The core plays the scenes and hands over arrays. RLlib's own multi-agent runner keeps an episode
object per agent, which costs more than a native scene does.
"""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import torch
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME, NUM_ENV_STEPS_TRAINED_LIFETIME

from orchestrator import Experience, GroupJob, Network, Transitions
from orchestrator.toolkit.envs import Array
from orchestrator_rllib import internals
from orchestrator_rllib.model import Model
from orchestrator_rllib.modules import CRITIC_INPUTS


class _Group:
    def __init__(self, job: GroupJob) -> None:
        self._model = Model(job.config, job.spaces, job.threads, job.initial, workers=0)
        self._algo, self.logged = vars(job.config.algo), self._model.logged
        self._model.module.eval()

    def _tensors(self, arrays: Mapping[str, Array]) -> dict[str, torch.Tensor]:
        return {key: torch.as_tensor(x, device=self._model.device) for key, x in arrays.items()}

    def network(self) -> Network:
        return self._model.network()

    def save(self, folder: Path) -> None:
        self._model.save(folder)

    def restore(self, folder: Path) -> None:
        self._model.restore(folder)


class RLlibGroup(_Group):
    @torch.no_grad()
    def act(self, observations: Array, critic_inputs: Array) -> tuple[Array, Array, Array]:
        module = self._model.module
        batch = self._tensors({Columns.OBS: observations, CRITIC_INPUTS: critic_inputs})
        inputs = module.forward_exploration(batch)[Columns.ACTION_DIST_INPUTS]
        distribution = module.action_dist_cls.from_logits(inputs)
        actions = distribution.sample()
        outputs = actions, distribution.logp(actions), module.compute_values(batch)
        chosen, log_probabilities, values = (output.cpu().numpy() for output in outputs)
        return chosen, log_probabilities, values

    def learn(self, experience: Experience, progress: float) -> Mapping[str, float]:
        advantages = experience.advantages
        batch = self._tensors(
            {
                Columns.OBS: experience.observations,
                CRITIC_INPUTS: experience.critic_inputs,
                Columns.ACTIONS: experience.actions,
                Columns.ACTION_LOGP: experience.log_probabilities,
                # Standardised over the rollout, as RLlib's own pipeline does.
                Columns.ADVANTAGES: (advantages - advantages.mean()) / max(1e-4, advantages.std()),
                Columns.VALUE_TARGETS: experience.values + advantages,
            }
        )
        with torch.no_grad():
            batch |= self._model.module.forward_exploration(batch)
        self._model.follow_schedules(progress)
        self._model.module.train()
        results = self._model.learner.update(
            MultiAgentBatch({DEFAULT_MODULE_ID: SampleBatch(batch)}, len(advantages)),
            num_epochs=self._algo["epochs"],
            minibatch_size=experience.minibatch_size(self._algo["minibatch_size"]),
            shuffle_batch_per_epoch=True,
        )
        self._model.module.eval()
        return self._model.losses(results)


class RLlibReplayGroup(_Group):
    @torch.no_grad()
    def act(self, observations: Array) -> Array:
        batch = self._tensors({Columns.OBS: observations})
        return self._model.module.best_actions(batch).cpu().numpy()

    def learn(
        self, draw: Callable[[], Transitions], updates: int, progress: float
    ) -> Mapping[str, float]:
        # At step 0 the learner never updates the target network, so only `update_target` does.
        clock = dict.fromkeys((NUM_ENV_STEPS_SAMPLED_LIFETIME, NUM_ENV_STEPS_TRAINED_LIFETIME), 0)
        self._model.follow_schedules(progress)
        self._model.module.train()
        for _ in range(updates):
            drawn = draw()
            columns = {
                Columns.OBS: drawn.observations,
                Columns.ACTIONS: drawn.actions,
                Columns.REWARDS: drawn.rewards,
                Columns.NEXT_OBS: drawn.next_observations,
                Columns.TERMINATEDS: drawn.ends,
                **dict.fromkeys(("weights", "n_step"), np.ones_like(drawn.rewards)),
            }
            batch = SampleBatch(self._tensors(columns))
            internals.update_without_metrics(self._model.learner, batch, clock)
        self._model.module.eval()
        return self._model.losses(self._model.learner.metrics.reduce())

    def update_target(self) -> None:
        self._model.update_targets()
