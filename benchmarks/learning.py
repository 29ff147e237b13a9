"""What each backend learns: python -m benchmarks.learning [PART ...]"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measure import (
    interval,
    orchestrator,
    random_return,
    results,
    run_parts,
    scratch,
    sized,
    spread,
    table,
)

BACKENDS = ("sb3", "rllib")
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

    The test return of `env=cartpole`, with one config and five seeds on each backend.
    """
    with scratch() as folder:
        runs = sweep(folder, BACKENDS, 5, "env=cartpole")
    cells = (interval(run["test"]["default"]["return"] for run in runs[x]) for x in BACKENDS)
    table(["SB3", "RLlib"], [[*cells]])


def off_policy() -> None:
    """SAC, DQN and TD3 with their defaults

    Test returns on 100 cases. The interval of random actions is over those cases. DQN's greedy
    policy comes and goes between the ten validations of a default run, so on some seeds it does not
    solve CartPole. Its preset, in the next section, does.
    """
    _returns(OFF_POLICY)


def dqn_preset() -> None:
    """DQN with its preset

    `env=cartpole algo=dqn` validates every 1,024 steps and stops at a perfect score.
    """
    _returns([("dqn", ("env=cartpole", "env.id=CartPole-v1"), BACKENDS, 5)])


def on_policy() -> None:
    """PPO, A2C, IMPALA and APPO with their defaults

    The most that CartPole gives is 500.
    """
    _returns(ON_POLICY)


def _returns(plans: Sequence[Plan]) -> None:
    def rows() -> Iterator[list[str]]:
        for algo, words, backends, seeds in plans[: sized(None, 1)]:
            env, chance = words[1].removeprefix("env.id="), random_return(*words[:2])
            with scratch() as folder:
                for name, runs in sweep(folder, backends, seeds, f"algo={algo}", *words).items():
                    returns = [run["test"]["default"]["return"] for run in runs]
                    steps = f"{np.median([run['steps'] for run in runs]):,.0f}"
                    yield [algo, env, name, *spread(returns, ".0f"), chance, steps]

    header = ["algo", "env", "backend", "return by seed", "mean", "random actions", "median steps"]
    table(header, rows())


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
                same = 0
                for run in folder.glob(f"runs/*backend-{name}*"):
                    orchestrator("evaluate", f"run={run}", f"out={folder}/again.csv")
                    first = (run / "evaluations" / "test_default.csv").read_bytes()
                    same += first == (folder / "again.csv").read_bytes()
                yield [name, interval(cost), interval(energy), f"{same} of {len(runs)}"]

    table(["backend", "cost, %", "energy, %", "same in a new process"], rows())


if __name__ == "__main__":
    run_parts(parity, off_policy, dqn_preset, on_policy, charging)
