"""What a resume does when the env's code was edited since the run last trained."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

from orchestrator.evaluation.fit import check_fit
from orchestrator.policy.policy import Policy
from orchestrator.policy.storage import read_policies
from orchestrator.roles.task import Task
from orchestrator.runs.checkpoints import Checkpoint, Checkpoints
from orchestrator.runs.code import edited, loaded_code
from orchestrator.runs.folder import Run
from orchestrator.support.errors import UserError

log = logging.getLogger(__name__)


def is_outdated(checkpoint: Checkpoint | None) -> bool:
    """Whether its running episodes were played by code that has changed since."""
    return bool(checkpoint and edited(checkpoint.manifest().get("code", {})))


def notice_edits(run: Run, task: Task, start: Checkpoint | None) -> None:
    """Warn of edited code, or refuse it if the policy no longer fits the env."""
    names = ", ".join(edited((start.manifest() if start else run.result()).get("code", {})))
    if not names:
        return
    if not start:
        log.warning(
            "The env's code has changed (%s). There is no checkpoint, so training starts again. "
            "Its curves keep the points of the old code, as far as those go.",
            names,
        )
        return
    try:
        check_fit(read_policies(start.folder), task)
    except UserError as error:
        cause = str(error).partition(" Leave out")[0]
        raise UserError(
            f"The env's code has changed ({names}). {cause} Undo the edit, or start anew with "
            f"config={run.folder / 'config.yaml'}"
        ) from error
    log.warning(
        "The env's code has changed since step %s (%s). Training goes on from fresh episodes, and "
        "the best checkpoint is chosen anew, by its score on the new code.",
        *(f"{start.step:,}", names),
    )


def score_again(
    checkpoints: Checkpoints,
    task: Task,
    validate: Callable[[Mapping[str, Policy]], dict[str, Any]],
) -> None:
    """Replace each score from before an edit, as it does not compare with those to come."""
    kept = checkpoints.all()
    # An older checkpoint may have no checksum for the module that changed.
    is_edited = bool(kept) and is_outdated(kept[0])
    for checkpoint in kept:
        if checkpoint.rank()[0] and (is_edited or edited(checkpoint.scored_by())):
            is_damaged = checkpoint.damage(with_trainer=False)
            facts = {"score": None} if is_damaged else validate(read_policies(checkpoint.folder))
            checkpoint.amend({**facts, "scored_by": loaded_code(task)})
