"""RLlib's PPO learner for one group of agents.

The core plays the scenes and hands over arrays. RLlib's own multi-agent runner keeps an episode
object per agent, which costs more than a native scene does.
"""

from collections.abc import Mapping
from pathlib import Path

import torch
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch

from orchestrator import Experience, GroupJob, Network
from orchestrator.toolkit.envs import Array
from orchestrator_rllib.model import Model
from orchestrator_rllib.modules import CRITIC_INPUTS


class RLlibGroup:
    def __init__(self, job: GroupJob) -> None:
        self._model = Model(job.config, job.spaces, job.threads, job.initial, workers=0)
        self._algo, self.logged = vars(job.config.algo), self._model.logged
        self._model.module.eval()

    def _tensors(self, arrays: Mapping[str, Array]) -> dict[str, torch.Tensor]:
        return {key: torch.as_tensor(x, device=self._model.device) for key, x in arrays.items()}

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

    def network(self) -> Network:
        return self._model.network()

    def save(self, folder: Path) -> None:
        self._model.save(folder)

    def restore(self, folder: Path) -> None:
        self._model.restore(folder)
