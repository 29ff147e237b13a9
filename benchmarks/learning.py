"""What each backend learns: python -m benchmarks.learning [PART ...]"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from benchmarks.measure import (
    QUICK,
    ends,
    interval,
    orchestrator,
    random_return,
    results,
    run_parts,
    scratch,
    sized,
    spread,
    table,
    verdict,
)
from orchestrator.runs.journal import read_points, series

BACKENDS = ("sb3", "rllib")
PICTURE = Path(__file__).parents[1] / "docs" / "images" / "backends.png"
# A quarter of the preset's steps: RLlib needs several times as long for a step of this env.
OPAMP = ("env=opamp", "train.steps=614400", "train.checkpoint_every=61440")
CARTPOLE = ("env=gym", "env.id=CartPole-v1")
PENDULUM = ("env=gym", "env.id=Pendulum-v1", "preset=none", "train.steps=15000")
Plan = tuple[str, tuple[str, ...], tuple[str, ...], int]
"""An algorithm, the env's words, the backends and the count of seeds."""
OFF_POLICY = (
    ("sac", PENDULUM, BACKENDS, 3),
    ("dqn", CARTPOLE, BACKENDS, 3),
    ("td3", PENDULUM, ("sb3",), 3),
)
ON_POLICY = (
    ("ppo", CARTPOLE, BACKENDS, 3),
    ("a2c", CARTPOLE, ("sb3",), 3),
    ("impala", CARTPOLE, ("rllib",), 3),
    ("appo", CARTPOLE, ("rllib",), 3),
)
TARGETS = {"Pendulum-v1": -200, "CartPole-v1": 475}
TINY = ("train.steps=1100", "env.test_cases=4", "env.validation_cases=2")


def sweep(folder: Path, backends: tuple[str, ...], seeds: int, *words: str) -> dict[str, Any]:
    """Each backend's results, two jobs at a time."""
    words += sized((f"seed=range(0,{seeds})",), TINY)
    orchestrator("-m", *words, f"backend={','.join(backends)}", f"output_dir={folder}")
    return {
        name: results(folder, f"*backend-{name}*" if len(backends) > 1 else "*")
        for name in backends
    }


def parity() -> None:
    """PPO on both backends

    One config and five seeds on each. `opamp` has a quarter of its preset's steps. The target is
    intervals that overlap.
    """
    figure = Figure(figsize=(10, 3.6), layout="constrained")

    def rows() -> Iterator[list[str]]:
        tasks = (("CartPole", ("env=cartpole",), "return"), ("opamp", OPAMP, "success"))
        for axes, (title, words, metric) in zip(
            figure.subplots(1, 2), tasks[: sized(2, 1)], strict=False
        ):
            with scratch() as folder:
                runs = sweep(folder, BACKENDS, 5, *words)
                for name in BACKENDS:
                    _draw(axes, folder, name)
            scale = 100 if metric == "success" else 1
            for cases in runs["sb3"][0]["test"]:
                scores = [[scale * x["test"][cases][metric] for x in runs[b]] for b in BACKENDS]
                lows, highs = zip(*map(ends, scores), strict=True)
                label = f"{title}, return" if scale == 1 else f"`{cases}`, success, %"
                yield [label, *map(interval, scores), verdict("overlap", max(lows) <= min(highs))]
            axes.set(
                title=f"PPO on {title}", xlabel="environment steps", ylabel=f"validation {metric}"
            )
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
            axes.legend(loc="lower right")

    table(["test score", "SB3", "RLlib", "target"], rows())
    if not QUICK:
        figure.savefig(PICTURE, dpi=100)
        print("\n![Validation curves of PPO on both backends](images/backends.png)")


def _draw(axes: Any, folder: Path, backend: str) -> None:
    runs = sorted(folder.glob(f"runs/*backend-{backend}*"))
    curves = np.array([series(read_points(run)[0], "validation/score") for run in runs])
    steps, scores = curves[..., 0].mean(0), curves[..., 1]
    axes.plot(steps, scores.mean(0), "o-", label=f"{backend}: mean and range of {len(runs)} seeds")
    axes.fill_between(steps, scores.min(0), scores.max(0), alpha=0.2)


def off_policy() -> None:
    """SAC, DQN and TD3 with their defaults

    Test returns on 100 cases. The interval of random actions is over those cases. A target is
    asked of every seed. DQN's greedy policy comes and goes between the ten validations of a
    default run, so it misses on some seeds. Its preset follows.
    """
    _returns(OFF_POLICY, has_target=True)


def dqn_preset() -> None:
    """DQN with its preset

    `env=cartpole algo=dqn` validates every 1,024 steps and stops at a perfect score.
    """
    _returns([("dqn", ("env=cartpole", "env.id=CartPole-v1"), BACKENDS, 5)], has_target=True)


def on_policy() -> None:
    """PPO, A2C, IMPALA and APPO with their defaults

    The most that CartPole gives is 500. There is no target.
    """
    _returns(ON_POLICY, has_target=False)


def _returns(plans: Sequence[Plan], has_target: bool) -> None:
    def rows() -> Iterator[list[str]]:
        for algo, words, backends, seeds in plans[: sized(None, 1)]:
            env, chance = words[1].removeprefix("env.id="), random_return(*words[:2])
            with scratch() as folder:
                for name, runs in sweep(folder, backends, seeds, f"algo={algo}", *words).items():
                    returns = [run["test"]["default"]["return"] for run in runs]
                    steps = f"{np.median([run['steps'] for run in runs]):,.0f}"
                    cells = [algo, env, name, *spread(returns, ".0f"), chance, steps]
                    if has_target:
                        cells.append(verdict(f"{TARGETS[env]}", min(returns) >= TARGETS[env]))
                    yield cells

    header = ["algo", "env", "backend", "return by seed", "mean", "random actions", "median steps"]
    table([*header, "target"] if has_target else header, rows())


def charging() -> None:
    """EV charging

    The example's SAC preset on 500 test days, as a share of charge-on-arrival, over three
    seeds. Each run is then scored again in a new process.
    """

    def rows() -> Iterator[list[str]]:
        with scratch() as folder:
            for name, runs in sweep(folder, BACKENDS, 3, "env=ev_charging", "algo=sac").items():
                cost, energy = (
                    [
                        100
                        * run["test"]["default"][metric]
                        / run["baselines"]["default"]["charge_on_arrival"][metric]
                        for run in runs
                    ]
                    for metric in ("cost", "energy")
                )
                target = verdict(
                    "less cost, 98 % of the energy", max(cost) < 100 and min(energy) >= 98
                )
                same = 0
                for run in folder.glob(f"runs/*backend-{name}*"):
                    orchestrator("evaluate", f"run={run}", f"out={folder}/again.csv")
                    first = (run / "evaluations" / "test_default.csv").read_bytes()
                    same += first == (folder / "again.csv").read_bytes()
                yield [name, interval(cost), interval(energy), f"{same} of {len(runs)}", target]

    table(["backend", "cost, %", "energy, %", "same in a new process", "target"], rows())


if __name__ == "__main__":
    run_parts(parity, off_policy, dqn_preset, on_policy, charging)
