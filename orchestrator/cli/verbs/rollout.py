"""Collect trajectories from a run's policy, a random one or your own.

python -m orchestrator rollout run=latest episodes=100 out=data.npz
python -m orchestrator rollout env=cartpole policy=random out=cartpole.mp4

run=RUN, checkpoint=   as for evaluate; or env=NAME for no run
policy=                random or my_module:my_function; by default the run's
group=NAME             keep only this group of agents; policy= then acts for it alone
episodes=N             by default 10, and 1 for a video
out=                   FILE.npz, FILE.mp4, FILE.gif, or NAME-v0 for a Minari dataset
sample=true            draw the run's actions; by default the most likely ones
history=K              your function sees the last K observations
max_steps=N            cut an episode after N steps
seed=S                 episode i plays case S + i (0)
split=, set=NAME       whose cases: train (the default), validation or test
simulator=NAME, env.KEY=, allow_code=true, output_dir=DIR
"""

from collections.abc import Sequence
from statistics import fmean

from orchestrator.cli.options import read_options
from orchestrator.evaluation.rollouts.request import Request
from orchestrator.evaluation.rollouts.trajectory import Trajectory
from orchestrator.policy.policy import GROUP
from orchestrator.runs.trust import ALLOW
from orchestrator.support.terminal import number, print_table


def main(words: Sequence[str]) -> int:
    request, settings = read_options(Request, words, _shapes_a_trajectory)

    from orchestrator.evaluation.rollouts.collect import collect

    trajectories = collect(request, settings)
    names = dict.fromkeys(trajectory.group for trajectory in trajectories)
    rows = [_summary([each for each in trajectories if each.group == name]) for name in names]
    print_table(list(rows[0]), [list(row.values()) for row in rows])
    print(f"\nWrote {request.out}" if request.out else "\nTo keep them, add out=FILE.npz")
    return 0


def _summary(trajectories: Sequence[Trajectory]) -> dict[str, str]:
    """Of one group."""
    lengths, group = [len(each) for each in trajectories], trajectories[0].group
    ended = sum(each.terminated for each in trajectories)
    return {
        **(
            {"episodes": f"{len(lengths):,}"}
            if group == GROUP
            else {"group": group, "agents": f"{len(lengths):,}"}
        ),
        "ended": f"{ended:,}",
        "cut": f"{len(lengths) - ended:,}",
        "steps": f"{sum(lengths):,}",
        "lengths": f"{min(lengths):,} to {max(lengths):,}",
        "mean return": number(fmean(each.raw_rewards.sum() for each in trajectories)),
    }


def _shapes_a_trajectory(key: str) -> bool:
    return key.partition(".")[0] in ("env", "simulator", "algo", "groups", "preset", ALLOW)
