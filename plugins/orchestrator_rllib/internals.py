"""Every use of a private member of Ray's. Check this module when Ray is upgraded.

The launcher imports it before Ray is set up, so Ray is imported inside the functions.
"""

import inspect
import sys
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

_CLOCKS = ("last_update_ts_by_mid", "_last_update_ts_by_mid")
_RUNNER_STATE = {
    "ongoing_episodes": "_ongoing_episodes",
    "cached_to_module": "_cached_to_module",
    "shared_data": "_shared_data",
    "needs_initial_reset": "_needs_initial_reset",
}


def drop_api_server() -> None:
    """Ray's API server asks the cloud metadata addresses which cloud it is on, whatever is set.

    There is no public way to leave it out.
    """
    from ray._private.node import Node

    if not hasattr(Node, "start_api_server"):
        raise RuntimeError("This Ray starts its API server in a way that we cannot switch off.")
    Node.start_api_server = lambda *args, **kwargs: None


def speed_up_connectors() -> None:
    """Each connector calls `inspect.stack()` to learn its caller's arguments.

    That searches all loaded modules for each frame's source, which can take seconds for a model.
    """
    from ray.rllib.connectors import connector_v2

    def stack() -> list[SimpleNamespace]:
        return [SimpleNamespace(frame=sys._getframe(1)), SimpleNamespace(frame=sys._getframe(2))]

    connector_v2.inspect = SimpleNamespace(stack=stack, getargvalues=inspect.getargvalues)


def build_learner(config: Any, learner_class: Any, spaces: Mapping[str, Any], device: Any) -> Any:
    """Build the learner on this device, without RLlib's learning-rate schedules."""
    from ray.rllib.core.learner.torch import torch_learner

    speed_up_connectors()
    config._learner_class = learner_class
    # Left alone, the learner would ask a running Ray which device is its own.
    ask_ray, torch_learner.get_device = torch_learner.get_device, lambda *_: device
    try:
        learner = config.build_learner(spaces=spaces)
    finally:
        torch_learner.get_device = ask_ray
    learner._optimizer_lr_schedules.clear()
    return learner


def optimizers(learner: Any) -> dict[str, Any]:
    return dict(learner._named_optimizers)


def target_clock(learner: Any) -> dict[str, int]:
    """The learner's own record of when each target network was last updated, if it has one."""
    return next((getattr(learner, name) for name in _CLOCKS if hasattr(learner, name)), {})


def update_without_metrics(learner: Any, batch: Any, clock: Mapping[str, int]) -> None:
    learner.update(batch, timesteps=clock, _no_metrics_reduce=True)


def stop_learner_thread(learner: Any) -> None:
    learner._learner_thread.request_stop()


def as_batch(learner: Any, training_data: Any) -> Any:
    return learner._make_batch_if_necessary(training_data)


def start_runners(config: Any) -> Any:
    from ray.rllib.env.env_runner_group import EnvRunnerGroup

    group = EnvRunnerGroup(config=config, _setup=False)
    # Passed by reference, the config could be lost with a node, and no worker could be replaced.
    group._remote_config_obj_ref = config
    group._setup(config=config, num_env_runners=config.num_env_runners, local_env_runner=False)
    return group


def replace_dead_runners(group: Any, timeout_seconds: float) -> bool:
    """Return whether any dead runner has been restarted."""
    manager = group._worker_manager
    return bool(manager.probe_unhealthy_actors(timeout_seconds=timeout_seconds, mark_healthy=True))


class RunnerInternals:
    """Mixed into a `SingleAgentEnvRunner`."""

    def _try_env_step(self: Any, actions: Any) -> Any:
        return self.env.step(actions)  # RLlib's own would log an error and raise a blank one.

    def add_connector(self: Any, connector: Any, before: type) -> None:
        self._env_to_module.insert_before(before, connector)

    def forget_metrics(self: Any) -> None:
        """RLlib would hold on to every episode until it is asked for its metrics."""
        self._done_episodes_for_metrics.clear()
        self._ongoing_episodes_for_metrics.clear()

    def episodes_state(self) -> dict[str, Any]:
        return {name: getattr(self, own) for name, own in _RUNNER_STATE.items()}

    def restore_episodes(self: Any, state: Mapping[str, Any], fresh_episodes: bool) -> None:
        for name, own in _RUNNER_STATE.items():
            setattr(self, own, state[name])
        self._needs_initial_reset |= fresh_episodes
