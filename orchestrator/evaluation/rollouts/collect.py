"""From a request to its trajectories: which env, which policy, and where they go."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from orchestrator.config import compose
from orchestrator.envs.rewards import RewardShaper
from orchestrator.envs.scenes import Decide
from orchestrator.evaluation.fit import check_groups_fit
from orchestrator.evaluation.playing import CaseRunner
from orchestrator.evaluation.rollouts import actors, archive, video
from orchestrator.evaluation.rollouts.recording import record
from orchestrator.evaluation.rollouts.request import Request
from orchestrator.evaluation.rollouts.trajectory import Trajectory
from orchestrator.policy.policy import Policy
from orchestrator.policy.storage import read_policies
from orchestrator.roles.agents import Group
from orchestrator.roles.backend import Config
from orchestrator.roles.task import Split
from orchestrator.runs.checkpoints import Checkpoints
from orchestrator.runs.folder import Run, find_run
from orchestrator.runs.loading import load_config
from orchestrator.support.errors import UserError, unknown, warn_once
from orchestrator.support.names import locate
from orchestrator.support.typed import build_settings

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
    group: str | None = None,
) -> list[Trajectory]:
    """Play `episodes` cases to their end, and give their trajectories in the cases' order.

    With groups of agents, each agent that takes part in an episode has a trajectory.

    The arguments are the options of the `rollout` command. `settings` are its config words, as in
    `["env=cartpole", "env.num_envs=4"]`. `policy` is "random", a `Policy`, or a callable from one
    observation to an action. If the callable takes `state`, it returns `(action, state)`.
    """
    options = locals() | {"run": run and str(run)}
    del options["settings"]
    return collect(
        build_settings(Request, options), [settings] if isinstance(settings, str) else settings
    )


def collect(request: Request, settings: Sequence[str]) -> list[Trajectory]:
    run, config, trained = _source(request, settings)
    is_video, own = request.form == "video", _own_actor(request, bool(run))
    task = config.env.for_video() if is_video else config.env
    request.check_out(run, task)
    if task.renders:
        video.need_no_display()
    copies = 1 if is_video else task.evaluation_envs or task.num_envs
    with ExitStack() as stack:
        runner = CaseRunner(task, request.cases(task), copies, request.max_steps)
        stack.callback(runner.close)
        kept = _kept_groups(request, runner.scenes.groups)
        players = _players(request, runner, own, trained, kept)
        if request.out and is_video:
            draft = stack.enter_context(archive.drafted(request.out))
            camera = stack.enter_context(closing(video.Camera(runner.scenes.env, draft)))
            steps = camera.after_each(runner.play(players, on_reset=camera.shoot))
        else:
            steps = runner.play(players)
        shapers = {
            name: _shaper(
                config.for_group(name), own if isinstance(own, Policy) else trained.get(name)
            )
            for name in kept
        }
        trajectories = record(runner, steps, shapers, request.seed)
    if not trajectories:
        raise UserError(
            f"No agent of {' or '.join(kept)} took part. Ask for more episodes or steps."
        )
    if request.out and request.form == "npz":
        archive.write_npz(request.out, trajectories, kept)
    elif request.out and request.form == "minari":
        archive.write_minari(request.out, trajectories, *kept.values())
    return trajectories


def _source(
    request: Request, settings: Sequence[str]
) -> tuple[Run | None, Config, dict[str, Policy]]:
    """A run with its config and the policies that are needed, or with `env=` a config alone."""
    if request.run is None and any(word.startswith("env=") for word in settings):
        return None, compose.compose_config(settings), {}
    run = find_run(request.run or "latest", request.output_dir)
    config = load_config(run, settings)
    if request.policy is not None and not (request.group or config.env.wrappers.normalize_reward):
        return run, config, {}
    return run, config, read_policies(Checkpoints(run.folder).choose(request.checkpoint).folder)


def _kept_groups(request: Request, groups: Mapping[str, Group]) -> dict[str, Group]:
    if request.group is not None and request.group not in groups:
        raise unknown("group", request.group, groups)
    kept = {name: group for name, group in groups.items() if request.group in (None, name)}
    if request.form == "minari" and len(kept) > 1:
        raise UserError(f"A Minari dataset holds one group of agents. Add group={'|'.join(kept)}.")
    return kept


def _own_actor(request: Request, has_run: bool) -> Actor | None:
    """What `policy=` names, if anything."""
    actor = request.policy
    if actor is None and not has_run:
        raise UserError(
            "env= without a run has no policy. Add policy=random or policy=my_module:my_function, "
            "or give run=RUN in place of env=."
        )
    if isinstance(actor, str) and {":", "."} & {*actor}:
        actor = locate(actor)
    if not (isinstance(actor, Policy) or callable(actor) or actor in (None, "random")):
        raise UserError(
            f"policy={request.policy}: it must be random, or a callable as my_module:my_function. "
            "For a run's own policy, leave it out."
        )
    if request.history and not callable(actor):
        raise UserError(
            f"history={request.history} is for a callable of your own. A trained policy stacks "
            "the frames that it was trained with (env.wrappers.frame_stack). Leave it out."
        )
    chosen: Actor | None = actor
    return chosen


def _players(
    request: Request,
    runner: CaseRunner,
    own: Actor | None,
    trained: Mapping[str, Policy],
    kept: Mapping[str, Group],
) -> dict[str, Decide]:
    """`own` acts for the kept groups. The others follow the run's policies, or else chance."""
    groups, players = runner.scenes.groups, dict[str, Decide]()
    if trained and (own is None or len(kept) < len(groups)):
        check_groups_fit(trained, groups)
    if isinstance(own, Policy):
        check_groups_fit(dict.fromkeys(kept, own), kept)
    for name, group in groups.items():
        actor = own if own is not None and name in kept else trained.get(name, "random")
        generators = actors.Generators(request.seed, runner, name)
        if isinstance(actor, Policy):
            players[name] = actors.sampling(actor, generators) if request.sample else actor.act
        elif isinstance(actor, str):
            players[name] = actors.uniform(group, generators)
        else:
            players[name] = actors.UserPolicy(actor, group, generators, request.history)
    return players


def _shaper(config: Config, trained: Policy | None) -> RewardShaper:
    shaper = RewardShaper(config.env.wrappers, config.algo, 1)
    if config.env.wrappers.normalize_reward:
        shaper.moments = trained.reward_moments if trained else None
        if shaper.moments is None:
            warn_once(
                log,
                "Rewards are not normalised: env.wrappers.normalize_reward takes its statistics "
                "from a run that was trained with it.",
            )
    return shaper
