"""What every backend must do with every algorithm that it lists."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from orchestrator.config.compose import component, compose_config
from orchestrator.evaluation.scoring import evaluate
from orchestrator.policy.layout import ActionDecoder
from orchestrator.policy.policy import GROUP, Policy
from orchestrator.policy.storage import read_policy, save_policies
from orchestrator.roles.backend import ActionKind, Backend, Config
from orchestrator.runs.checkpoints import TRAINER, Checkpoint
from orchestrator.support.names import locate, stable_name
from orchestrator.support.typed import TARGET, setting_types
from orchestrator.testing.envs import CUE_STEPS, TinyGroupTask, TinyTask
from orchestrator.training.preflight import preflight, support
from orchestrator.training.state import TrainingState

GAMMA = 0.5
# Settings for a small, quick run. Each algorithm gets the keys that it has.
SETTINGS = {
    "gamma": GAMMA,
    "learning_rate": "[0.01,0.001]",
    "hidden_sizes": "[32,32]",
    "rollout_steps": 4,
    "minibatch_size": 32,
    "epochs": 2,
    "batch_size": 64,
    "buffer_size": 1000,
    "learning_starts": 128,
    "updates_per_step": 0.0625,
    "target_update_every": 128,
    "tau": 0.1,
    "initial_temperature": 0.01,
}


@dataclass(frozen=True)
class Subject:
    """A backend with one algorithm and one kind of action space."""

    backend: str
    algo: str
    actions: ActionKind
    overrides: Sequence[str] = ()
    as_group: bool = False
    """Whether the backend's `GroupTrainer` is tested, in place of its `Trainer`."""

    def __str__(self) -> str:
        return f"{self.backend}-{self.algo}-{self.actions}" + "-group" * self.as_group

    def config(self, problem: str, *overrides: str) -> Config:
        algo = component("algo", self.algo)
        stored = {
            "env": {
                TARGET: stable_name(TinyGroupTask if self.as_group else TinyTask),
                "num_envs": 16,
            },
            "algo": algo,
            "backend": component("backend", self.backend),
            "train": {"steps": 4000},
        }
        words = [
            f"algo.{k}={x}" for k, x in SETTINGS.items() if k in setting_types(locate(algo[TARGET]))
        ]
        words += [f"env.problem={problem}", f"env.actions={self.actions}"]
        config = compose_config([*words, *overrides, *self.overrides], stored)
        preflight(config)
        return config


def subjects(backend: str | None = None) -> list[Subject]:
    """Everything that the installed backends, or one of them, say they can do."""
    return [
        Subject(name, algo, kind, as_group=as_group)
        for name, schema in support().items()
        if backend in (None, name)
        for algo, kinds in schema.algorithms.items()
        for kind in kinds
        for as_group in (False, True)
        if not as_group or (algo == "ppo" and schema.build_group is not Backend.build_group)
    ]


@contextmanager
def _trained(
    config: Config, steps: int, start: Checkpoint | None = None
) -> Iterator[TrainingState]:
    with closing(TrainingState(config, start, fresh_episodes=False)) as state:
        while state.env.steps < steps:
            state.trainer.step()
        yield state


def _expect(holds: object, complaint: str) -> None:
    if not holds:
        raise AssertionError(complaint)


def learns_and_saves_what_it_learnt(subject: Subject) -> None:
    wrappers = "env.wrappers.frame_stack=2", "env.wrappers.normalize_observation=true"
    config = subject.config("cue", *wrappers)
    with _trained(config, config.train.steps) as state, tempfile.TemporaryDirectory() as folder:
        live = state.trainer.policies()[GROUP]
        save_policies({GROUP: live}, Path(folder))
        saved = read_policy(Path(folder))
        _compare_with_live(saved, live)
    cases = config.env.cases("test", 20)["default"]
    share = evaluate(config.env, saved, cases, "test").means["return"] / CUE_STEPS
    _expect(share > 0.85, f"It earns {share:.0%} of the best return; chance earns about half.")


def _compare_with_live(saved: Policy, live: Policy) -> None:
    if live.network.live is None:
        raise AssertionError("Network.live is needed to check the saved policy against.")
    observations = np.random.default_rng(0).uniform(0, 1, (200, 1)).astype(np.float32)
    inputs = live.preprocessing.normalise(live.preprocessing.stack(observations, None, None))
    theirs = ActionDecoder(live.action_layout)(live.network.live(inputs))
    np.testing.assert_allclose(saved.act(observations).actions, theirs, rtol=0, atol=1e-5)


def bootstraps_at_a_time_limit_only(subject: Subject) -> None:
    for problem, wanted in (("time_limit", 1 / (1 - GAMMA)), ("true_end", 1.0)):
        config = subject.config(problem)
        if (value := _learnt_value(config)) is not None:
            _expect(
                abs(value - wanted) < 0.2, f"At a {problem} the value is {value}, not {wanted}."
            )


def _learnt_value(config: Config) -> float | None:
    """The learnt value of the observation 1, in the env's own rewards. None with no critic."""
    with _trained(config, config.train.steps) as state:
        policy = state.trainer.policies()[GROUP]
    (value,) = policy.act(np.ones((1, 1), np.float32)).values
    if np.isnan(value):
        _expect(
            not config.algo.has_critic,
            f"algo={config.algo.name} has a critic, and the policy gives no value. Hand the "
            "critic's layers to Network.",
        )
        return None
    return float(value * (policy.reward_moments.deviation if policy.reward_moments else 1))


def replays_under_the_latest_statistics(subject: Subject) -> None:
    """For an algorithm with a replay buffer, which is one with the key `algo.buffer_size`."""
    if not hasattr(subject.config("drift").algo, "buffer_size"):
        return
    # One at a time, since the two mistakes could cancel.
    for wrapper in ("normalize_observation", "normalize_reward"):
        config = subject.config("drift", f"env.wrappers.{wrapper}=true", "algo.buffer_size=5000")
        if (value := _learnt_value(config)) is not None:
            _expect(
                abs(value - (wanted := 1 / (1 - GAMMA))) < 0.5,
                f"With {wrapper}, a state that was seen only early has the value {value:.2f}, not "
                f"{wanted}. Call job.env.defer_normalising(), and normalise what is sampled.",
            )


def resumes_exactly(subject: Subject) -> None:
    wrappers = ("frame_stack=2", "normalize_observation=true", "normalize_reward=true")
    # With three steps a rollout, checkpoints fall in the middle of episodes.
    words = [*(f"env.wrappers.{key}" for key in wrappers), "algo.rollout_steps=3"]
    # At a higher rate the policy is soon so sure of itself that random state no longer matters.
    words += ["algo.learning_rate=[0.001,0.0005]", "train.steps=1500"]
    config = subject.config("cue", *words)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with _trained(config, 1500) as state:
            save_policies(state.trainer.policies(), folder)
        straight = (folder / "policy.npz").read_bytes()
        (folder / TRAINER).mkdir()
        with _trained(config, 700) as state:
            state.save(folder)
        with _trained(config, 1500, Checkpoint(folder)) as state:
            save_policies(state.trainer.policies(), folder)
        _expect((folder / "policy.npz").read_bytes() == straight, "A resumed run ends otherwise.")


CHECKS = (
    learns_and_saves_what_it_learnt,
    bootstraps_at_a_time_limit_only,
    resumes_exactly,
    replays_under_the_latest_statistics,
)
