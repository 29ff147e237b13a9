"""What the framework costs: python -m benchmarks.speed [PART ...]"""

import contextlib
import math
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Any
from unittest import mock

import psutil

from benchmarks.measure import (
    COMMAND,
    SEEDS,
    first_release,
    interval,
    orchestrator,
    results,
    run_parts,
    scratch,
    sized,
    spread,
    table,
)

BACKENDS = "numba", "sb3", "rllib"
IMPORTS = "from stable_baselines3 import PPO; PPO('MlpPolicy', 'CartPole-v1')"
IMPORTS += "; print('episode_reward=0')"
SOLVED = sized(475, 0)
VALIDATE_EVERY = 4096


def _seconds_to_score(command: list[str], wanted: float) -> float:
    """From the start of the process to its first line with a greedy score this high."""
    began = time.perf_counter()
    pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    environment = os.environ | {"PYTHONUNBUFFERED": "1"}
    with psutil.Popen(command, env=environment, **pipes) as process:
        for line in process.stdout or ():
            score = re.search(r"(?:validation \w+ |episode_reward=)(-?[\d.]+)", line)
            if score and float(score[1]) >= wanted:
                seconds = time.perf_counter() - began
                # What it started would share the machine with the next timing.
                family = [process, *process.children(recursive=True)]
                for member in family:
                    with contextlib.suppress(psutil.Error):
                        member.kill()
                psutil.wait_procs(family, timeout=2)
                return seconds
    raise RuntimeError(f"{command} did not reach {wanted}.")


def solve() -> None:
    """Time to solve CartPole

    From the start of the process to its first greedy score of 475 over 20 episodes, which each
    takes about every 4,096 steps. rl-zoo3 has its own tuned settings. With an empty cache, the
    first seed of `backend=numba` includes compiling it.
    """

    def rows() -> Iterator[list[str]]:
        with scratch() as folder:
            ours = [*COMMAND, f"train.checkpoint_every={VALIDATE_EVERY}", f"output_dir={folder}"]
            zoo = [sys.executable, "-m", "rl_zoo3.train", "--algo=ppo", "--env=CartPole-v1"]
            zoo += [f"--eval-freq={VALIDATE_EVERY}", "--eval-episodes=20", "--n-eval-envs=20"]
            for name, command, flag in (
                *((f"`backend={x}`", [*ours, f"backend={x}"], "seed=") for x in BACKENDS),
                ("rl-zoo3's PPO", [*zoo, f"--log-folder={folder}"], "--seed="),
            ):
                times = [_seconds_to_score([*command, f"{flag}{seed}"], SOLVED) for seed in SEEDS]
                yield [name, *spread(times)]

    table(["", "s by seed", "mean"], rows())


def start() -> None:
    """Time to the first step

    From the start of the process to the end of the first rollout and a validation on one case, with
    empty caches and then three times with the compiled code and the op-amp's survey that the first
    run left. The last row is what no script on SB3 can do without: importing it and making a model.
    """

    def rows() -> Iterator[list[str]]:
        words = "train.checkpoint_every=1", "env.validation_cases=1"
        for env in sized(("opamp", "ring", "grid"), ("cartpole",)):
            with scratch() as folder:
                caches = {
                    "ORCHESTRATOR_CACHE": f"{folder}/ours",
                    "NUMBA_CACHE_DIR": f"{folder}/numba",
                }
                command = [*COMMAND, f"env={env}", *words, f"output_dir={folder}"]
                with mock.patch.dict(os.environ, caches):
                    first, *later = (_seconds_to_score(command, -math.inf) for _ in (0, *SEEDS))
            yield [f"`{env}`", f"{first:.1f}", *spread(later)]
        bare = [_seconds_to_score([sys.executable, "-c", IMPORTS], 0) for _ in SEEDS]
        yield ["SB3's imports", "", *spread(bare)]

    table(["", "first run, s", "later runs, s", "mean"], rows())


def sweep() -> None:
    """A sweep of 32 seeds

    The whole command `-m env=cartpole 'seed=range(0,32)'` on two cores, once each, with its
    tracking and its report. The compiled code is in the cache. With SB3, half of each job is the
    library's own training, which no start-up can shorten.
    """
    words, times = ["-m", "env=cartpole", f"seed=range(0,{sized(32, 2)})"], []

    def rows() -> Iterator[list[str]]:
        with first_release() as release:
            for name, own, variables in (
                ("first release", [], release),
                ("`backend=sb3`", [], {}),
                ("`backend=numba`", ["backend=numba"], {}),
            ):
                with scratch() as folder:
                    cost = orchestrator(*words, *own, f"output_dir={folder}", **variables)
                    returns = [run["test"]["default"]["return"] for run in results(folder)]
                times.append(cost.seconds)
                yield [name, f"{times[-1]:.0f}", f"{times[-1] / times[0]:.2f}", interval(returns)]

    table(["", "seconds", "share of the release's", "test return"], rows())


if __name__ == "__main__":
    run_parts(start, solve, sweep)
