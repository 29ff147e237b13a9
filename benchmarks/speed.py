"""What the framework costs: python -m benchmarks.speed [PART ...]"""

import contextlib
import math
import os
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from statistics import fmean, median
from typing import Any
from unittest import mock

import psutil

from benchmarks.measure import (
    COMMAND,
    SEEDS,
    interval,
    listed,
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
from orchestrator.runs.journal import read_points

BARE = [sys.executable, "-m", "benchmarks.bare"]
IMPORTS = "from stable_baselines3 import PPO; PPO('MlpPolicy', 'CartPole-v1')"
IMPORTS += "; print('episode_reward=0')"
SOLVED = sized(475, 0)
VALIDATE_EVERY = 4096
CHECKPOINT_EVERY = {"env=opamp": 245_760, "env=cartpole": 51_200}


def cartpole() -> None:
    """CartPole from start to end

    The whole command `env=cartpole`, with 100 test cases.
    """
    with scratch() as folder:
        words = "env=cartpole", f"output_dir={folder}"
        seconds = [orchestrator(*words, f"seed={seed}", f"name=s{seed}").seconds for seed in SEEDS]
        returns = [run["test"]["default"]["return"] for run in results(folder)]
    target = verdict("475 within a minute", min(returns) >= 475 and max(seconds) <= 60)
    table(
        ["s by seed", "mean", "test return", "random actions", "target"],
        [[*spread(seconds), interval(returns), random_return("env=cartpole"), target]],
    )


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
    takes about every 4,096 steps. The targets are half of rl-zoo3's time and a fifth of that of
    RLlib's defaults. Ratios are of medians.
    """
    medians = {}

    def rows() -> Iterator[list[str]]:
        with scratch() as folder:
            ours = [*COMMAND, f"train.checkpoint_every={VALIDATE_EVERY}", f"output_dir={folder}"]
            zoo = [sys.executable, "-m", "rl_zoo3.train", "--algo=ppo", "--env=CartPole-v1"]
            zoo += [f"--eval-freq={VALIDATE_EVERY}", "--eval-episodes=20", "--n-eval-envs=20"]
            for name, command, flag, seeds in (
                ("orchestrator, sb3", ours, "seed=", range(sized(5, 1))),
                (
                    "rl-zoo3's tuned PPO",
                    [*zoo, f"--log-folder={folder}"],
                    "--seed=",
                    range(sized(5, 1)),
                ),
                ("orchestrator, rllib", [*ours, "backend=rllib"], "seed=", SEEDS),
                ("RLlib's defaults", [*BARE, "rllib_defaults"], "", SEEDS),
            ):
                times = [_seconds_to_score([*command, f"{flag}{seed}"], SOLVED) for seed in seeds]
                medians[name] = median(times)
                yield [name, *spread(times)]

    table(["", "s by seed", "mean"], rows())
    sb3, zoo, rllib, defaults = medians.values()
    table(["against", "times less time", "target"], against(sb3, zoo, rllib, defaults))


def against(sb3: float, zoo: float, rllib: float, defaults: float) -> Iterator[list[str]]:
    for name, ratio, wanted in (
        ("rl-zoo3, on sb3", zoo / sb3, 2),
        ("RLlib's defaults, on rllib", defaults / rllib, 5),
    ):
        yield [name, f"{ratio:.1f}", verdict(str(wanted), ratio >= wanted)]


def start() -> None:
    """Time to the first step

    From the start of the process to the end of the first rollout and a validation on one case, with
    empty caches and then three times with the compiled code that the first run left. The last row
    is what no script on SB3 can do without: importing it and making a model.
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
            yield [f"`{env}`", f"{first:.1f}", *spread(later), verdict("8 s", max(later) <= 8)]
        bare = [_seconds_to_score([sys.executable, "-c", IMPORTS], 0) for _ in SEEDS]
        yield ["SB3's imports", "", *spread(bare), ""]

    table(["", "first run, s", "later runs, s", "mean", "target"], rows())


def overhead() -> None:
    """The framework against a bare script

    Steps a second after the first rollout, with logging, validation, checkpoints and MLflow on our
    side. `benchmarks/bare.py` gives the library the same env, networks and settings. Each seed's
    two runs follow one another, and the extra time is taken within the pair. We validate and write
    a checkpoint every 245,760 steps on `opamp` and every 51,200 on CartPole.

    SB3 misses the target. In a profile of `opamp`, validation takes 4.3 % of the time, as it plays
    1,000 episodes that the bare script does not. Checkpoints and logging take 0.4 %, and the
    adapters 2 to 3 %. The rest is not traced, and pairs differ by several times the target on this
    machine. A smaller evaluation batch saves only a tenth of validation's share;
    `train.checkpoint_every` and `env.validation_cases` save more.
    """

    def rows() -> Iterator[list[str]]:
        for backend, words in (
            ("sb3", ["env=opamp", f"train.steps={sized(1228800, 30720)}"]),
            ("sb3", ["env=cartpole", f"train.steps={sized(409600, 4096)}"]),
            ("rllib", ["env=cartpole", f"train.steps={sized(51200, 4096)}"]),
        )[sized(0, 1) :]:
            ours, bare = [], []
            for seed in SEEDS:
                with scratch() as folder:
                    orchestrator(
                        *words,
                        f"backend={backend}",
                        f"seed={seed}",
                        "train.test=false",
                        f"train.checkpoint_every={CHECKPOINT_EVERY[words[0]]}",
                        f"output_dir={folder}",
                    )
                    first, *_, last = read_points(next(folder.glob("runs/*")))[0]
                    seconds = results(folder)[0]["seconds"] - first["seconds"]
                ours.append((last["step"] - first["step"]) / seconds)
                done = subprocess.run(
                    [*BARE, backend, str(seed), *words], capture_output=True, check=True
                )
                bare.append(float(done.stdout.split()[-1]))
            extra = [100 * (b / a - 1) for a, b in zip(ours, bare, strict=True)]
            yield [
                f"{backend}, `{' '.join(words)}`",
                listed(ours, ".0f"),
                listed(bare, ".0f"),
                interval(extra, "+.1f"),
                verdict("5 %", fmean(extra) <= 5),
            ]

    table(["PPO", "steps/s", "bare steps/s", "extra time, %", "target"], rows())


def profile() -> None:
    """Where the time goes

    PPO on `opamp` with seed 0, in three stretches of 100,000 steps after a warm-up. There is no
    target.
    """
    from orchestrator.config.compose import compose_config
    from orchestrator.envs.training import TrainingEnv
    from orchestrator.training.state import TrainingState

    def stretch(learner: TrainingState, spent: Counter[str]) -> list[float]:
        spent.clear()
        before = learner.env.steps
        while learner.env.steps < before + sized(100_000, 1):
            learner.trainer.step()
        parts = spent["all"] - spent["adapters"], spent["env"], spent["adapters"] - spent["env"]
        return [1e6 * part / (learner.env.steps - before) for part in parts]

    def rows() -> Iterator[list[str]]:
        for backend in ("sb3", "rllib"):
            spent: Counter[str] = Counter()

            def timed(owner: Any, method: str, label: str, spent: Any = spent) -> Any:
                inner = getattr(owner, method)

                def outer(*args: Any, **kwargs: Any) -> Any:
                    began = time.perf_counter()
                    try:
                        return inner(*args, **kwargs)
                    finally:
                        spent[label] += time.perf_counter() - began

                return mock.patch.object(owner, method, outer)

            with contextlib.ExitStack() as stack:
                learner = TrainingState(
                    compose_config(["env=opamp", f"backend={backend}"]), None, False
                )
                stack.callback(learner.close)
                while learner.env.steps < sized(50_000, 1):
                    learner.trainer.step()
                for method in ("step", "reset"):
                    stack.enter_context(timed(learner.env._env, method, "env"))
                if backend == "sb3":
                    stack.enter_context(
                        timed(learner.trainer._model.sb3.env, "step_wait", "adapters")
                    )
                else:
                    stack.enter_context(timed(TrainingEnv, "step", "adapters"))
                stack.enter_context(timed(learner.trainer, "step", "all"))
                stretches = [stretch(learner, spent) for _ in SEEDS]
            yield [backend, *map(interval, zip(*stretches, strict=True))]

    table(["µs a step on `opamp`", "library", "env and simulator", "our adapters"], rows())


if __name__ == "__main__":
    run_parts(cartpole, start, solve, overhead, profile)
