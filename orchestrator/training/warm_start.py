"""`train.init_from`: another run's policy as the starting point, on any backend."""

from pathlib import Path

from orchestrator.backend import Spaces
from orchestrator.config.schema import Config
from orchestrator.config.stored import as_tree, read_tree
from orchestrator.config.typed import TARGET, as_text, leaves
from orchestrator.envs.spaces import backend_spaces
from orchestrator.errors import UserError
from orchestrator.runs.folder import find
from orchestrator.runs.loading import load_policy

_SHARED = (
    *(f"algo.{TARGET}", "algo.hidden_sizes", "algo.activation"),
    *("env.wrappers.frame_stack", "env.wrappers.normalize_observation"),
)


def settle_source(config: Config, spaces: Spaces, output_dir: Path) -> None:
    """Check that the policy fits, and name its run by folder: `latest` is about to change."""
    given = f"train.init_from={config.train.init_from}"
    source = find(str(config.train.init_from), output_dir)
    policy = load_policy(source.folder)
    ours, theirs = dict(leaves(as_tree(config))), read_tree(source.folder / "config.yaml")
    for key, value in leaves(theirs):
        if key in _SHARED and ours[key] != value:
            fix = (
                f"algo={theirs['choices']['algo']}" if TARGET in key else f"{key}={as_text(value)}"
            )
            raise UserError(f"{given} was trained with {fix}, and the networks must match. Add it.")
    if (stored := backend_spaces(policy.preprocessing, policy.action_layout)) != spaces:
        raise UserError(
            f"{given} maps {stored.observation.shape} observations to {stored.action}, and this "
            f"env needs {spaces.observation.shape} to {spaces.action}. Choose a run of a like env."
        )
    config.train.init_from = str(source.folder)
