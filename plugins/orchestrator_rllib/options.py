"""`backend.options`: the settings that RLlib's runners and learners read and no `algo.*` key sets.

RLlib's other settings belong to its training loop, evaluation and models, which the core replaces.
A default of None leaves RLlib's own.
"""

from dataclasses import dataclass
from typing import Any, Literal

from orchestrator import Config
from orchestrator.toolkit.support import Count, Positive, Share, build_settings


@dataclass
class _Options:
    grad_clip_by: Literal["value", "norm", "global_norm"] = "global_norm"
    num_cpus_per_env_runner: Positive = 1
    custom_resources_per_env_runner: dict[str, Positive] | None = None
    learner_config_dict: dict[str, Any] | None = None


@dataclass
class _PpoOptions(_Options):
    kl_coeff: Positive | None = None
    use_critic: bool | None = None
    vf_clip_param: Positive | None = None


@dataclass
class _ImpalaOptions(_Options):
    vtrace_clip_rho_threshold: Positive | None = None
    vtrace_clip_pg_rho_threshold: Positive | None = None


@dataclass
class _AppoOptions(_ImpalaOptions):
    target_network_update_freq: Count | None = None
    tau: Share | None = None


@dataclass
class _DqnOptions(_Options):
    double_q: bool | None = None
    td_error_loss_fn: Literal["huber", "mse"] = "huber"


@dataclass
class _SacOptions(_Options):
    grad_clip: Positive | None = None


_OPTIONS: dict[str, type[_Options]] = {
    "ppo": _PpoOptions,
    "impala": _ImpalaOptions,
    "appo": _AppoOptions,
    "dqn": _DqnOptions,
    "sac": _SacOptions,
}


def given_options(config: Config) -> dict[str, Any]:
    options = config.backend.options
    checked = build_settings(_OPTIONS[config.algo.name], options, "backend.options.")
    return {key: value for key, value in vars(checked).items() if options.get(key) is not None}
