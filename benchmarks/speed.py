"""What the framework costs: python -m benchmarks.speed [cartpole] [solve] [overhead] [profile]"""

import contextlib
import os
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from statistics import median
from typing import Any
from unittest import mock

from benchmarks.measure import (
    COMMAND,
    SEEDS,
    listed,
    orchestrator,
    results,
    run_parts,
    scratch,
    table,
)
from orchestrator.runs.journal import read_points

BARE = [sys.executable, "-m", "benchmarks.bare"]
SOLVED = 475
VALIDATE_EVERY = 4096


def cartpole() -> None:
    with scratch() as folder:
        words = "env=cartpole", f"output_dir={folder}"
        costs = [orchestrator(*words, f"seed={seed}", f"name=s{seed}") for seed in SEEDS]
        returns = listed(run["test"]["default"]["return"] for run in results(folder))
    table(["whole command, s", "test return"], [[listed(cost.seconds for cost in costs), returns]])


def _seconds_to_solve(command: list[str]) -> float:
    """From the start of the process to its first line with a greedy score that solves CartPole."""
    began = time.perf_counter()
    pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    environment = os.environ | {"PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(command, env=environment, start_new_session=True, **pipes) as process:
        for line in process.stdout or ():
            score = re.search(r"(?:validation return |episode_reward=)([\d.]+)", line)
            if score and float(score[1]) >= SOLVED:
                seconds = time.perf_counter() - began
                os.killpg(process.pid, signal.SIGKILL)
                time.sleep(4)  # for what it started to end
                return seconds
    raise RuntimeError(f"{command} did not solve CartPole.")


def solve() -> None:
    def rows() -> Iterator[list[str]]:
        with scratch() as folder:
            ours = [*COMMAND, f"train.checkpoint_every={VALIDATE_EVERY}", f"output_dir={folder}"]
            zoo = [sys.executable, "-m", "rl_zoo3.train", "--algo=ppo", "--env=CartPole-v1"]
            zoo += [f"--eval-freq={VALIDATE_EVERY}", "--eval-episodes=20", "--n-eval-envs=20"]
            for name, command, flag, seeds in (
                ("orchestrator, sb3", ours, "seed=", range(5)),
                ("rl-zoo3's tuned PPO", [*zoo, f"--log-folder={folder}"], "--seed=", range(5)),
                ("orchestrator, rllib", [*ours, "backend=rllib"], "seed=", SEEDS),
                ("RLlib's defaults", [*BARE, "rllib_defaults"], "", SEEDS),
            ):
                times = [_seconds_to_solve([*command, f"{flag}{seed}"]) for seed in seeds]
                yield [name, listed(times), f"{median(times):.1f}"]

    table(["time to solve CartPole", "s by seed", "median"], rows())


def overhead() -> None:
    def rows() -> Iterator[list[str]]:
        for backend, words in (
            ("sb3", ["env=opamp", "train.steps=614400", "train.checkpoint_every=307200"]),
            ("sb3", ["env=cartpole", "train.steps=204800", "train.checkpoint_every=51200"]),
            ("rllib", ["env=cartpole", "train.steps=51200", "train.checkpoint_every=51200"]),
        ):
            ours, bare = [], []
            for seed in SEEDS:
                with scratch() as folder:
                    orchestrator(
                        *words,
                        f"backend={backend}",
                        f"seed={seed}",
                        "train.test=false",
                        f"output_dir={folder}",
                    )
                    first, *_, last = read_points(next(folder.glob("runs/*")))[0]
                    seconds = results(folder)[0]["seconds"] - first["seconds"]
                ours.append((last["step"] - first["step"]) / seconds)
                done = subprocess.run(
                    [*BARE, backend, str(seed), *words], capture_output=True, check=True
                )
                bare.append(float(done.stdout.split()[-1]))
            cost = f"{100 * (median(bare) / median(ours) - 1):+.1f} %"
            yield [
                f"{backend}, `{' '.join(words)}`",
                listed(ours, ".0f"),
                listed(bare, ".0f"),
                cost,
            ]

    table(["PPO", "steps/s", "bare steps/s", "extra time"], rows())


def profile() -> None:
    """Where a training step on `opamp` goes. An outer timer's time includes the inner ones'."""
    from orchestrator.config.compose import load
    from orchestrator.envs.training import TrainingEnv
    from orchestrator.training.learner import Learner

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
                learner = Learner(load(["env=opamp", f"backend={backend}"]), None, False)
                stack.callback(learner.close)
                while learner.env.steps < 50_000:
                    learner.trainer.step()
                for method in ("step", "reset"):
                    stack.enter_context(timed(learner.env._env, method, "env"))
                if backend == "sb3":
                    stack.enter_context(timed(learner.trainer._model.env, "step_wait", "adapters"))
                else:
                    stack.enter_context(timed(TrainingEnv, "step", "adapters"))
                stack.enter_context(timed(learner.trainer, "step", "all"))
                before = learner.env.steps
                while learner.env.steps < 150_000:
                    learner.trainer.step()
            parts = spent["all"] - spent["adapters"], spent["env"], spent["adapters"] - spent["env"]
            yield [backend, *(f"{1e6 * part / (learner.env.steps - before):.1f}" for part in parts)]

    table(["µs a step on `opamp`", "library", "env and simulator", "our adapters"], rows())


if __name__ == "__main__":
    run_parts(cartpole, solve, overhead, profile)
