"""Refuses the options, classes and callbacks that cannot work, each with its reason."""

import inspect
from typing import Any

from orchestrator import Config, OffPolicy, Spaces, UserError
from orchestrator.toolkit.networks import check_actor, check_encoder
from orchestrator.toolkit.support import as_override, unknown
from orchestrator_sb3.callbacks import make_callbacks
from orchestrator_sb3.settings import arguments, build_model, model_class, with_options

OUR_KEYS = {
    "policy": "algo.encoder and algo.memory",
    "learning_rate": "algo.learning_rate",
    "gamma": "algo.gamma",
    "seed": "seed",
    "device": "device",
    "n_steps": "algo.rollout_steps",
    "ent_coef": "algo.entropy_coefficient",
    "vf_coef": "algo.value_coefficient",
    "max_grad_norm": "algo.max_grad_norm",
    "gae_lambda": "algo.gae_lambda",
    "batch_size": "algo.minibatch_size",
    "n_epochs": "algo.epochs",
    "clip_range": "algo.clip_range",
    "target_kl": "algo.kl_stop",
    "buffer_size": "algo.buffer_size",
    "learning_starts": "algo.learning_starts",
    "train_freq": "algo.rollout_steps",
    "gradient_steps": "algo.updates_per_step",
    "target_update_interval": "algo.target_update_every",
    "tau": "algo.tau",
    "exploration_initial_eps": "algo.epsilon",
    "exploration_final_eps": "algo.epsilon",
    "exploration_fraction": "algo.epsilon",
    "target_entropy": "algo.target_entropy",
    "policy_delay": "algo.policy_delay",
    "target_policy_noise": "algo.target_noise",
    "target_noise_clip": "algo.target_noise_clip",
    "top_quantiles_to_drop_per_net": "algo.dropped_quantiles",
    "net_arch": "algo.hidden_sizes and algo.critic_hidden_sizes",
    "activation_fn": "algo.activation",
    "log_std_init": "algo.initial_std, which is its exponential",
    "n_quantiles": "algo.quantiles",
    "lstm_hidden_size": "algo.memory_size",
}
"""The key that sets each of SB3's arguments, where one does."""
_OFF_POLICY_KEYS = {
    "batch_size": "algo.batch_size",
    "ent_coef": "algo.initial_temperature, with algo.learn_temperature=false to hold it",
}
_REASONS = {
    "env": "The core makes the env. Set env.* instead.",
    "_init_setup_model": "The core sets the model up. Leave it out.",
    "action_noise": "Set algo.action_noise and algo.noise_sigma instead.",
    "tensorboard_log": "Set train.tensorboard=true instead.",
    "features_extractor_class": "Set algo.encoder='{_target_:module.Class,key:value}' instead.",
    "features_extractor_kwargs": "Set them as keys of algo.encoder instead.",
    "normalize_images": "Pictures are always scaled to span 0 to 1. Leave it out.",
    "squash_output": "A stored policy clips these actions, and cannot squash them. Leave it out.",
    "optimize_memory_usage": "That buffer takes a time limit for a true end. Leave it out.",
    "shared_lstm": "A stored critic has an LSTM of its own. Leave it out.",
    "enable_critic_lstm": "A stored critic has an LSTM of its own. Leave it out.",
    "clip_mean": "A stored policy clips gSDE's mean at 2. Leave it out.",
}
_HARMLESS = [
    ("optimize_memory_usage", False),
    ("squash_output", False),
    ("shared_lstm", False),
    ("enable_critic_lstm", True),
]
_REPLACEABLE = {"optimizer_class", "optimizer_kwargs", "share_features_extractor", "policy_kwargs"}


def check_model(config: Config, spaces: Spaces) -> None:
    if config.algo.encoder:
        check_encoder(spaces, config.algo.encoder)
    if config.algo.actor:
        check_actor(spaces, config.algo.actor)
    make_callbacks(config)
    ours, options, cls = arguments(config, spaces), config.backend.options, model_class(config)
    network = options.get("policy_kwargs", {})
    if not isinstance(network, dict):
        raise UserError("backend.options.policy_kwargs is a section. Set one of its keys.")
    policy = cls.policy_aliases.get(ours["policy"], ours["policy"])
    _check_keys(config, "backend.options.", options, ours, cls)
    _check_keys(config, "backend.options.policy_kwargs.", network, ours["policy_kwargs"], policy)
    if options.get("use_sde") and type(spaces.action).__name__ != "Box":
        raise UserError("backend.options.use_sde is for continuous actions. Leave it out.")
    if config.algo.actor and (options.get("use_sde") or network.get("share_features_extractor")):
        raise UserError(
            "algo.actor stands alone, so it has no layers to share with the critic or with gSDE. "
            "Leave use_sde and share_features_extractor out of backend.options."
        )
    settings = with_options(config, spaces)
    try:
        build_model(cls, settings, config.env.num_envs, spaces, config.algo.actor)
    except Exception as error:
        given = f"backend.options={as_override(options)}"
        if name := vars(config.backend)["algorithm_class"]:
            given = f"backend.algorithm_class={name} with {given}"
        raise UserError(f"{given}: SB3 refuses this with {error!r}.") from error


def _check_keys(
    config: Config, prefix: str, given: dict[str, Any], ours: dict[str, Any], cls: type
) -> None:
    algo = config.algo
    keys = OUR_KEYS | _OFF_POLICY_KEYS if isinstance(algo, OffPolicy) else OUR_KEYS
    free = _parameters(cls) - (ours.keys() - _REPLACEABLE) - _REASONS.keys()
    for key, value in given.items():
        word = f"{prefix}{key}={as_override(value)}"
        if key in free or (key, value) in _HARMLESS:
            continue
        if key in _REASONS:
            raise UserError(f"{word}: {_REASONS[key][0].lower()}{_REASONS[key][1:]}")
        if key == "tau" and key in ours and not hasattr(algo, key):
            raise UserError(
                f"{word}: the target network is copied whole. Set algo.target_update_every."
            )
        if key in ours:
            raise UserError(f"{word}: this is set from the algo.* keys. Use {keys[key]}.")
        raise unknown("key", prefix + key, (prefix + name for name in free))


def _parameters(cls: type) -> set[str]:
    """The constructor's parameters, with those of its bases that it takes through `**kwargs`."""
    names: set[str] = set()
    for own in (base for base in cls.__mro__ if "__init__" in vars(base)):
        _, *parameters = inspect.signature(vars(own)["__init__"]).parameters.values()
        names |= {x.name for x in parameters if x.kind not in (x.VAR_KEYWORD, x.VAR_POSITIONAL)}
        if not any(x.kind is x.VAR_KEYWORD for x in parameters):
            break
    return names
