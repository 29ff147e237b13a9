"""Converts replay buffers from checkpoints that hold values as they were normalised when seen.

The statistics of those times are not stored. Inverting with the checkpoint's own gives the networks
the very values that they were last trained on.
"""

import logging
from collections.abc import Sequence

from orchestrator.policy.layout import Array
from orchestrator.roles.trainer import JobEnv

log = logging.getLogger(__name__)
UNNORMALISED = "replay_is_unnormalised"
"""The key in a trainer's saved state that says that no conversion is needed."""


def unnormalise(env: JobEnv, observations: Sequence[Array], rewards: Array) -> None:
    """Change the arrays in place. The env is already restored."""
    of_observations, of_returns = env.statistics
    if of_observations is not None:
        for array in observations:
            array *= of_observations.deviation
            array += of_observations.mean
    if of_returns is not None:
        rewards *= of_returns.deviation
    if of_observations or of_returns:
        log.info(
            "This checkpoint's replay buffer holds values as they were normalised when seen. They "
            "are converted with the latest statistics, so the early ones are inexact. A new run "
            "may learn better."
        )
