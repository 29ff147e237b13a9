"""Our cost over a bare script on SB3: python -m benchmarks.overhead [cost]"""

import math
import multiprocessing
import os
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from statistics import fmean
from typing import Any

import psutil

from benchmarks.measure import SEEDS, interval, run_parts, scratch, sized, table
from orchestrator.config.compose import compose_config
from orchestrator.support.machine import tune_process

_PARTS = ("SB3", "env", "our adapters", "validation", "checkpoints and logs", "MLflow's process")


def _ours(words: list[str]) -> list[float]:
    """CPU microseconds a step for each of the parts, after the first rollout."""
    tune_process()
    import orchestrator
    from orchestrator.training.loop import Loop

    spent: Counter[str] = Counter()
    train = Loop._train

    def count(owner: Any, method: str, label: str) -> None:
        inner = getattr(owner, method)

        def outer(*arguments: Any, **settings: Any) -> Any:
            began = time.process_time()
            result = inner(*arguments, **settings)
            spent[label] += time.process_time() - began
            return result

        setattr(owner, method, outer)

    def tracking() -> float:
        return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())

    def counted(loop: Loop, state: Any) -> Any:
        state.trainer.step()
        while not loop._run.tracking().get("run_id"):  # MLflow's import is no cost of a step.
            time.sleep(0.1)
        first, tracked = state.env.steps, tracking()
        count(state.env._env, "step", "env")
        count(state.env._env, "reset", "env")
        count(state.trainer._model.sb3.env, "step_wait", "adapters")
        count(state.trainer, "step", "trainer")
        count(loop, "_validate", "validation")
        began = time.process_time()
        status = train(loop, state)
        spent["all"], spent["tracking"] = time.process_time() - began, tracking() - tracked
        spent["steps"] = state.env.steps - first
        return status

    Loop._train = counted
    with scratch() as folder, redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        orchestrator.train([*words, "train.test=false", f"output_dir={folder}"])
    seconds = (
        *(spent["trainer"] - spent["adapters"], spent["env"], spent["adapters"] - spent["env"]),
        *(spent["validation"], spent["all"] - spent["trainer"] - spent["validation"]),
        spent["tracking"],
    )
    return [1e6 * each / spent["steps"] for each in seconds]


def _bare(words: list[str]) -> float:
    tune_process()
    from benchmarks import bare

    return 1e6 * bare.sb3(compose_config(words))


def cost() -> None:
    """Our cost over a bare script

    CPU microseconds a step of PPO on SB3, after the first rollout. `benchmarks/bare.py` gives the
    library the same env, networks and settings, with no validation, checkpoints or tracking. Each
    seed's two runs have a core each at the same time, so that the machine's drift falls on both.
    The op-amp has three validations, and the others ten. Its bare script has our env too, since
    SB3 has none. On CartPole ours is batched, and on Acrobot both step Gymnasium's plain envs.

    Validation is the largest part of what we add, since it plays episodes that the bare script does
    not. `train.checkpoint_every` and `env.validation_cases` set how many.
    """

    def rows() -> Iterator[list[str]]:
        plans = (
            ("op-amp", ["env=opamp"]),
            ("CartPole", ["env=cartpole", "train.steps=204800"]),
            ("Acrobot", ["env=gym", "env.id=Acrobot-v1", "train.steps=102400"]),
        )
        for name, words in sized(plans, [("CartPole", ["env=cartpole", "train.steps=4096"])]):
            ours, theirs, context = [], [], multiprocessing.get_context("spawn")
            for seed in SEEDS:
                with ProcessPoolExecutor(2, context, max_tasks_per_child=1) as pool:
                    own = [*words, "algo=ppo", f"seed={seed}"]
                    pair = pool.submit(_ours, own), pool.submit(_bare, own)
                ours.append(pair[0].result())
                theirs.append(pair[1].result())
            extra = [100 * (math.fsum(x) / y - 1) for x, y in zip(ours, theirs, strict=True)]
            parts = (f"{fmean(each):.1f}" for each in zip(*ours, strict=True))
            totals = (f"{fmean(each):.1f}" for each in (map(sum, ours), theirs))
            yield [name, *parts, *totals, interval(extra, "+.0f")]

    table(["", *_PARTS, "ours in all", "bare script", "extra, %"], rows())


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"
    run_parts(cost)
