"""A subclass of one of RLlib's learners."""

from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner


class Decaying(PPOTorchLearner):
    """Its penalty on the weights grows with every update."""

    def build(self):
        super().build()
        self.updates = 0

    def compute_loss_for_module(self, *, module_id, config, **kwargs):
        loss = super().compute_loss_for_module(module_id=module_id, config=config, **kwargs)
        self.updates += 1
        self.metrics.log_value((module_id, "updates"), self.updates, window=1)
        size = sum(x.square().sum() for x in self.module[module_id].parameters())
        return loss + config.learner_config_dict["decay"] * self.updates * size
