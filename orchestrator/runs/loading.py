"""A stored run's config and policy."""

import os
from collections.abc import Sequence
from pathlib import Path

from orchestrator.config.compose import compose_config
from orchestrator.config.stored import read_config
from orchestrator.policy.policy import GROUP, Policy
from orchestrator.policy.storage import FILE, read_policies, read_policy
from orchestrator.roles.backend import Config
from orchestrator.runs import trust
from orchestrator.runs.checkpoints import Checkpoints
from orchestrator.runs.folder import Run, find_run
from orchestrator.support.errors import UserError

IN_A_MODEL = "data/policy"
"""Where a model of MLflow has its policy."""


def load_policy(
    run: str | Path,
    checkpoint: str | int = "best",
    output_dir: str | Path = "outputs",
    group: str | None = None,
) -> Policy:
    """As `orchestrator.load_policy`, for what is on this disk."""
    path = Path(run).expanduser()
    is_run = run == "latest" or Path(output_dir, "runs", run, "result.json").is_file()
    for own in () if is_run else (path, path / FILE, path / IN_A_MODEL / FILE):
        if os.path.isfile(own):  # noqa: PTH113  # Path raises for a long name
            if checkpoint != "best":
                raise UserError(f"{run} is one policy. Leave out checkpoint, or name its run.")
            return read_policy(own, group)
    folder = find_run(str(run), Path(output_dir)).folder
    return read_policy(Checkpoints(folder).choose(str(checkpoint)).folder, group)


def load_policies(run_folder: str | Path) -> dict[str, Policy]:
    """The policies of the best checkpoint, by group."""
    return read_policies(Checkpoints(Path(run_folder)).choose("best").folder)


def load_config(run: Run, overrides: Sequence[str] = (), builds_network: bool = False) -> Config:
    """The run's config with the overrides. `allow_code=true` lets a foreign run name any code."""
    given = dict(word.lstrip("+~").partition("=")[::2] for word in overrides)
    for key in given.keys() & {"env.wrappers.frame_stack", "env.wrappers.normalize_observation"}:
        raise UserError(f"{key} is part of the saved policy and cannot be changed. Leave it out.")
    consent = given.get(trust.ALLOW, "false")
    if consent.lower() not in ("true", "false"):
        raise UserError(f"{trust.ALLOW}={consent}: it must be true or false.")
    tree = read_config(run.folder / "config.yaml")
    if is_foreign := consent.lower() == "false" and not trust.is_own(run):
        trust.check_tree(run, tree)
    config = compose_config(
        [word for word in overrides if not word.startswith(f"{trust.ALLOW}=")], tree
    )
    if is_foreign:
        trust.check_paths(run, config.env, "env.", given)
        trust.check_paths(run, config.simulator, "simulator.", given)
        trust.check_names(run, set(config.env.code_names()) - set(given.values()))
        for name in (GROUP, *config.groups) if builds_network else ():
            algo = config.for_group(name).algo
            trust.check_encoder_name(run, algo.encoder)
            trust.check_encoder_name(run, algo.actor)
    return config
