"""From a request to its trajectories: which env, which policy, and where they go."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from orchestrator.config import compose
from orchestrator.envs.batch import Batch
from orchestrator.envs.rewards import RewardShaper
from orchestrator.envs.workers import make_batch
from orchestrator.evaluation.fit import check_fit
from orchestrator.evaluation.playing import ENDLESS, Decide, play, time_limit
from orchestrator.evaluation.rollouts import actors, archive, video
from orchestrator.evaluation.rollouts.recording import record
from orchestrator.evaluation.rollouts.request import Request
from orchestrator.evaluation.rollouts.trajectory import Trajectory
from orchestrator.policy.policy import Policy
from orchestrator.policy.storage import read_policy
from orchestrator.roles.agents import FOR_ONE_AGENT, MultiAgentTask
from orchestrator.roles.backend import Config
from orchestrator.roles.task import Split
from orchestrator.runs.checkpoints import Checkpoints
from orchestrator.runs.folder import find
from orchestrator.runs.loading import load_config
from orchestrator.support.errors import UserError
from orchestrator.support.names import locate
from orchestrator.support.typed import build

log = logging.getLogger(__name__)
Actor = Policy | Callable[..., Any] | str


def rollout(
    run: str | Path | None = None,
    episodes: int | None = None,
    *,
    settings: Sequence[str] = (),
    policy: Actor | None = None,
    checkpoint: str | int = "best",
    sample: bool = False,
    history: int | None = None,
    max_steps: int | None = None,
    seed: int = 0,
    split: Split = "train",
    set: str | None = None,
    out: str | Path | None = None,
    output_dir: str | Path = "outputs",
) -> list[Trajectory]:
    """Play `episodes` cases to their end, and give their trajectories in the cases' order.

    The arguments are the options of the `rollout` command. `settings` are its config words, as in
    `["env=cartpole", "env.num_envs=4"]`. `policy` is "random", a `Policy`, or a callable from one
    observation to an action. If the callable takes `state`, it returns `(action, state)`.
    """
    options = {
        "run": run and str(run),
        "episodes": episodes,
        "policy": policy,
        "checkpoint": checkpoint,
        "sample": sample,
        "history": history,
        "max_steps": max_steps,
        "seed": seed,
        "split": split,
        "set": set,
        "out": out,
        "output_dir": output_dir,
    }
    return collect(build(Request, options), [settings] if isinstance(settings, str) else settings)


def collect(request: Request, settings: Sequence[str]) -> list[Trajectory]:
    config, trained = _source(request, settings)
    task, actor = config.env, _actor(request, trained)
    request.check_out()
    cases = request.cases(task)
    if isinstance(actor, Policy):
        check_fit(actor, task)
    task.filmed = request.form == "video"
    if task.renders:
        video.need_no_display()
    copies = 1 if task.filmed else min(len(cases), task.evaluation_envs or task.num_envs)
    shaper = _shaper(config, actor if isinstance(actor, Policy) else trained)
    with ExitStack() as stack:
        env = stack.enter_context(closing(make_batch(task, copies)))
        decide = _decide(actor, env, request)
        cap = request.max_steps or time_limit(task, env) or ENDLESS
        if request.out and task.filmed:
            draft = stack.enter_context(archive.drafted(request.out))
            camera = stack.enter_context(closing(video.Camera(env, draft)))
            steps = camera.after(play(task, env, camera.before(decide), cases, cap))
        else:
            steps = play(task, env, decide, cases, cap)
        trajectories = record(steps, cases, shaper)
    observations, actions = env.single_observation_space, env.single_action_space
    if request.out and request.form == "npz":
        archive.write_npz(request.out, trajectories, observations)
    elif request.out and request.form == "minari":
        archive.write_minari(request.out, trajectories, observations, actions)
    return trajectories


def _source(request: Request, settings: Sequence[str]) -> tuple[Config, Policy | None]:
    """A run's config and policy, or with `env=` and no run, a config alone."""
    if request.run is None and any(word.startswith("env=") for word in settings):
        return compose.load(settings), None
    run = find(request.run or "latest", request.output_dir)
    config = load_config(run, settings)
    if isinstance(config.env, MultiAgentTask):
        raise UserError(FOR_ONE_AGENT)
    if request.policy is not None and not config.env.wrappers.normalize_reward:
        return config, None
    return config, read_policy(Checkpoints(run.folder).choose(request.checkpoint).folder)


def _actor(request: Request, trained: Policy | None) -> Actor:
    actor = trained if request.policy is None else request.policy
    if actor is None:
        raise UserError(
            "env= without a run has no policy. Add policy=random or policy=my_module:my_function, "
            "or give run=RUN in place of env=."
        )
    if isinstance(actor, str) and {":", "."} & {*actor}:
        actor = locate(actor)
    if not (isinstance(actor, Policy) or callable(actor) or actor == "random"):
        raise UserError(
            f"policy={request.policy}: it must be random, or a callable as my_module:my_function. "
            "For a run's own policy, leave it out."
        )
    if request.history and not callable(actor):
        raise UserError(
            f"history={request.history} is for a callable of your own. A trained policy stacks "
            "the frames that it was trained with (env.wrappers.frame_stack). Leave it out."
        )
    chosen: Actor = actor
    return chosen


def _decide(actor: Actor, env: Batch, request: Request) -> Decide:
    generators = actors.Generators(request.seed, env.num_envs)
    if isinstance(actor, Policy):
        return actors.stored(actor, generators if request.sample else None)
    if isinstance(actor, str):
        return actors.uniform(env, generators)
    return actors.Own(actor, env, generators, request.history)


def _shaper(config: Config, trained: Policy | None) -> RewardShaper:
    shaper = RewardShaper(config.env.wrappers, config.algo, 1)
    if config.env.wrappers.normalize_reward:
        shaper.moments = trained.reward_moments if trained else None
        if shaper.moments is None:
            log.warning(
                "Rewards are not normalised: env.wrappers.normalize_reward takes its statistics "
                "from a run that was trained with it."
            )
    return shaper
