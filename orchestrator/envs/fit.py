"""Whether a stored policy can act in an env whose settings were changed."""

from contextlib import closing

from orchestrator.envs.batch import local_batch
from orchestrator.envs.spaces import action_layout, observation_layout
from orchestrator.errors import UserError
from orchestrator.policy.layout import Layout, parts
from orchestrator.policy.policy import Policy
from orchestrator.task import Task


def check_fit(policy: Policy, task: Task) -> None:
    with closing(local_batch(task, 1)) as env:
        observations, actions = env.single_observation_space, env.single_action_space
    preprocessing, wrappers = policy.preprocessing, task.wrappers
    if (wrappers.frame_stack, wrappers.normalize_observation) != (
        preprocessing.frame_stack,
        preprocessing.moments is not None,
    ):
        raise UserError(
            "env.wrappers.frame_stack and normalize_observation are part of the saved policy and "
            "cannot be changed. Leave them out."
        )
    if (_form(preprocessing.layout), _form(policy.action_layout)) != (
        _form(observation_layout(observations)),
        _form(action_layout(actions)),
    ):
        raise UserError(
            f"The policy was trained on other spaces than this env's {observations} and {actions}. "
            "Leave out the env settings that change them."
        )


def _form(layout: Layout) -> list[object]:
    return [(name, p["kind"], p["shape"], p.get("counts")) for name, p, _ in parts(layout, None)]
