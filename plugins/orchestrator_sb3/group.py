"""Stable-Baselines3's PPO and DQN for one group of agents that share a policy."""

from collections.abc import Callable, Mapping
from pathlib import Path
from types import SimpleNamespace

import torch
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.type_aliases import ReplayBufferSamples

from orchestrator import Experience, GroupJob, Network, Transitions
from orchestrator.toolkit.backends import read_torch_state, write_torch_state
from orchestrator.toolkit.envs import Array
from orchestrator_sb3.model import Model


class _Group:
    def __init__(self, job: GroupJob, **settings: int) -> None:
        self._model = Model(job.config, job.spaces, job.threads, job.initial, **settings)
        self._algo, self.logged = vars(job.config.algo), self._model.logged

    def network(self) -> Network:
        return self._model.network()

    def save(self, folder: Path) -> None:
        write_torch_state(torch, folder / "sb3.pt", self._model.get_state(), self._model.sb3.device)

    def restore(self, folder: Path) -> None:
        self._model.set_state(read_torch_state(torch, folder / "sb3.pt", self._model.sb3.device))


class Sb3Group(_Group):
    @torch.no_grad()
    def act(self, observations: Array, critic_inputs: Array) -> tuple[Array, Array, Array]:
        model = self._model.sb3
        model.policy.set_training_mode(False)
        outputs = model.policy(torch.as_tensor(observations, device=model.device))
        actions, values, log_probabilities = (output.cpu().numpy() for output in outputs)
        return actions, log_probabilities, values[:, 0]

    def learn(self, experience: Experience, progress: float) -> Mapping[str, float]:
        model, rows = self._model.sb3, len(experience.values)
        buffer = RolloutBuffer(rows, model.observation_space, model.action_space, model.device)
        buffer.observations[:, 0] = experience.observations
        buffer.actions[:, 0] = experience.actions.reshape(rows, -1)
        buffer.log_probs[:, 0] = experience.log_probabilities
        buffer.values[:, 0], buffer.advantages[:, 0] = experience.values, experience.advantages
        buffer.returns, buffer.full = buffer.values + buffer.advantages, True
        model.rollout_buffer = buffer
        model.batch_size = experience.minibatch_size(self._algo["minibatch_size"])
        self._model.follow_schedules(progress)
        model.train()
        return self._model.losses()


class Sb3ReplayGroup(_Group):
    def __init__(self, job: GroupJob) -> None:
        super().__init__(job, buffer_size=1)

    @torch.no_grad()
    def act(self, observations: Array) -> Array:
        model = self._model.sb3
        model.policy.set_training_mode(False)
        actions: Array = (
            model.policy(torch.as_tensor(observations, device=model.device)).cpu().numpy()
        )
        return actions

    def learn(
        self, draw: Callable[[], Transitions], updates: int, progress: float
    ) -> Mapping[str, float]:
        model = self._model.sb3

        def sample(*_: object, **__: object) -> ReplayBufferSamples:
            x = draw()
            ends = x.ends[:, None].astype("float32")
            arrays = (
                x.observations,
                x.actions[:, None],
                x.next_observations,
                ends,
                x.rewards[:, None],
            )
            return ReplayBufferSamples(*(torch.as_tensor(y, device=model.device) for y in arrays))

        model.replay_buffer = SimpleNamespace(sample=sample)
        self._model.follow_schedules(progress)
        model.train(updates, self._algo["batch_size"])
        return self._model.losses()

    def update_target(self) -> None:
        model = self._model.sb3
        model.q_net_target.load_state_dict(model.q_net.state_dict())
