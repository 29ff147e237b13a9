"""RLlib's learners, where they need a change to mean what the `algo.*` keys say."""

from typing import Any

import torch
from ray.rllib.algorithms.appo.torch.appo_torch_learner import APPOTorchLearner
from ray.rllib.algorithms.dqn.torch.dqn_torch_learner import DQNTorchLearner
from ray.rllib.algorithms.impala.torch.impala_torch_learner import IMPALATorchLearner
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.algorithms.sac.torch.sac_torch_learner import SACTorchLearner
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner import Learner
from ray.rllib.core.learner.training_data import TrainingData
from ray.rllib.policy.sample_batch import SampleBatch

from orchestrator.toolkit.support import locate_subclass
from orchestrator_rllib import internals


class PpoLearner(PPOTorchLearner):
    """Reports the KL divergence as SB3 estimates it. RLlib has none without its penalty."""

    def compute_loss_for_module(self, *, batch: Any, fwd_out: Any, **kwargs: Any) -> Any:
        self._last = batch, fwd_out[Columns.ACTION_DIST_INPUTS].detach()
        return super().compute_loss_for_module(batch=batch, fwd_out=fwd_out, **kwargs)

    def after_gradient_based_update(self, **kwargs: Any) -> None:
        super().after_gradient_based_update(**kwargs)
        batch, inputs = self._last
        now = self.module[DEFAULT_MODULE_ID].action_dist_cls.from_logits(inputs)
        log_ratio = now.logp(batch[Columns.ACTIONS]) - batch[Columns.ACTION_LOGP]
        estimate = (log_ratio.exp() - 1 - log_ratio)[batch.get(Columns.LOSS_MASK, ...)].mean()
        self.metrics.log_value((DEFAULT_MODULE_ID, "approx_kl"), estimate, window=1)


class _InStep(Learner):
    """IMPALA's and APPO's learner in the trainer's own thread.

    As shipped it learns in a thread of its own at whatever pace that gets, so no run could be
    repeated or resumed exactly. Workers still sample while it learns.
    """

    def build(self) -> None:
        super().build()
        internals.stop_learner_thread(self)

    def update(self, *, episodes: list[Any], num_epochs: int, **kwargs: Any) -> Any:
        made = internals.as_batch(self, TrainingData(episodes=episodes))[DEFAULT_MODULE_ID]
        # The loss cuts the batch into equal fragments. Copies of the last row, which is masked,
        # fill the last one, so that no step is dropped or bootstrapped from another episode.
        length = self.config.get_rollout_fragment_length()
        rows = torch.arange(-(-len(made) // length) * length).clamp(max=len(made) - 1)
        batch = SampleBatch({k: v[rows] for k, v in made.items() if isinstance(v, torch.Tensor)})
        return [Learner.update(self, batch, **kwargs) for _ in range(num_epochs)][-1]

    def compute_loss_for_module(self, *, module_id: str, batch: Any, **kwargs: Any) -> Any:
        # A masked row holds the observation after a cut. RLlib gives it neither a reward nor a
        # future, so V-trace would take the cut for a true end. Its own value as reward undoes that.
        with torch.no_grad():
            values = self.module[module_id].compute_values(batch)
        rewards = batch[Columns.REWARDS].where(batch[Columns.LOSS_MASK].bool(), values)
        batch = {**batch, Columns.REWARDS: rewards}
        return super().compute_loss_for_module(module_id=module_id, batch=batch, **kwargs)


class ImpalaLearner(_InStep, IMPALATorchLearner):
    pass


class AppoLearner(_InStep, APPOTorchLearner):
    pass


_LEARNERS = {
    "ppo": (PpoLearner, PPOTorchLearner),
    "impala": (ImpalaLearner, IMPALATorchLearner),
    "appo": (AppoLearner, APPOTorchLearner),
    "dqn": (DQNTorchLearner, DQNTorchLearner),
    "sac": (SACTorchLearner, SACTorchLearner),
}
"""For each algorithm, the learner that we use and RLlib's class that it is based on."""


def learner_class(algo: str, subclass: str | None = None) -> Any:
    """The learner's class. In its method order, a user's subclass follows our changes and precedes
    RLlib's class."""
    ours, base = _LEARNERS[algo]
    if not subclass:
        return ours
    theirs = locate_subclass("backend.algorithm_class", subclass, base)
    return theirs if ours is base else type(theirs.__name__, (ours, theirs), {})
