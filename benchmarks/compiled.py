"""`backend=numba` beside plain SB3: python -m benchmarks.compiled [PART ...]"""

import multiprocessing
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path
from statistics import fmean
from typing import Any

import gymnasium as gym
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.measure import PEERS, SEEDS, interval, run_parts, sized, table
from orchestrator import Experience, GroupJob, Spaces
from orchestrator.config.compose import compose_config
from orchestrator.support.machine import cores
from orchestrator.training.state import TrainingState

STEPS = sized(40_960, 4096)
ROLLOUT = 2048
SB3_DEFAULTS = [
    *("preset=null", "env.num_envs=1", f"algo.rollout_steps={ROLLOUT}", "algo.minibatch_size=64"),
    *("algo.epochs=10", "algo.learning_rate=3e-4"),
]


def _score(env_id: str, act: Callable[[Any], Any]) -> float:
    total, env = 0.0, gym.make(env_id)
    for seed in range(10_000, 10_010):
        seen, ended, cut = env.reset(seed=seed)[0], False, False
        while not (ended or cut):
            seen, reward, ended, cut, _ = env.step(act(seen))
            total += float(reward)
    return total / 10


def _plain(env_id: str, seed: int) -> tuple[float, float]:
    """Steps a second after the first rollout, and the final score."""
    import torch
    from stable_baselines3 import PPO

    torch.set_num_threads(1)
    model = PPO("MlpPolicy", env_id, seed=seed, device="cpu").learn(ROLLOUT)
    began = time.perf_counter()
    model.learn(STEPS - ROLLOUT, reset_num_timesteps=False)
    speed = (STEPS - ROLLOUT) / (time.perf_counter() - began)
    return speed, _score(env_id, lambda seen: model.predict(seen, deterministic=True)[0])


def _ours(env_id: str, seed: int) -> tuple[float, float]:
    words = "env=gym", f"env.id={env_id}", "algo=ppo", "backend=numba", "backend.threads=1"
    # SB3 explores with a deviation of 1 in the env's own units, which for Pendulum reach 2.
    own = f"seed={seed}", f"train.steps={STEPS}", "algo.initial_std=0.5"
    with closing(
        TrainingState(compose_config([*words, *SB3_DEFAULTS, *own]), None, False)
    ) as state:
        state.trainer.step()
        began = time.perf_counter()
        while state.env.steps < STEPS:
            state.trainer.step()
        speed = (STEPS - ROLLOUT) / (time.perf_counter() - began)
        (policy,) = state.trainer.policies().values()
    return speed, _score(env_id, lambda seen: policy.act(seen[None]).actions[0])


def defaults() -> None:
    """The compiled PPO with SB3's default settings

    `backend=numba` beside `PPO("MlpPolicy", ID)` on one copy of Gymnasium's own Python env, for
    40,960 steps and ten seeds. Each run has one core, and two run at a time. The speed leaves out
    the first rollout, validation and checkpoints. A score is the final policy's mean over ten
    episodes; so few steps do not solve Pendulum. Our actions span -1 to 1, so there
    `algo.initial_std=0.5` gives SB3's noise. Intervals are 95 % over the seeds.
    """
    seeds, context = range(sized(10, 1)), multiprocessing.get_context("spawn")

    def rows() -> Iterator[list[str]]:
        with ProcessPoolExecutor(cores(), context) as pool:
            for env_id in sized(("CartPole-v1", "Pendulum-v1"), ("CartPole-v1",)):
                runs = [
                    np.array([*pool.map(x, [env_id] * len(seeds), seeds)]) for x in (_ours, _plain)
                ]
                speeds = [fmean(each[:, 0]) for each in runs]
                figures = *(f"{each:,.0f}" for each in speeds), f"{speeds[0] / speeds[1]:.1f}"
                yield [env_id, *figures, *(interval(each[:, 1], ".0f") for each in runs)]

    table(["", "steps/s", "SB3's", "times", "score", "SB3's score"], rows())


def peers() -> None:
    """Beside SBX and RLtools

    Steps a second with the same settings on one copy of the same Python env, after the first
    rollout, which holds their compiling. Each run is held to one core, and they take turns over
    three seeds. SBX is SB3's PPO on JAX. RLtools is C++ with MKL, and takes only continuous
    actions. **It is about three times as fast as we are**, since its whole loop is compiled, while
    each of our steps passes through Python for its checks and preprocessing.
    """
    if PEERS is None:
        print("\nSkipped: give `--peers PYTHON`.")
        return

    def speed(name: str, env_id: str, seed: int) -> float:
        command = [PEERS, Path(__file__).with_name("peers.py"), name, env_id, str(seed)]
        return float(subprocess.check_output(command).split()[-1])

    def rows() -> Iterator[list[str]]:
        for env_id, names in (("CartPole-v1", ["sbx"]), ("Pendulum-v1", ["sbx", "rltools"])):
            turns = [[_ours(env_id, s)[0], *(speed(x, env_id, s) for x in names)] for s in SEEDS]
            cells = [interval(each, ",.0f") for each in zip(*turns, strict=True)]
            yield [env_id, *cells, ""][:4]

    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    table(["", "`backend=numba`", "SBX", "RLtools"], rows())
    os.sched_setaffinity(0, allowed)


def _best_seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(sized(7, 2)):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def update() -> None:
    """The compiled update

    One round of PPO's updates on two networks of [64, 64], as the best of seven. SB3 has one
    thread. The share is that of one thread: the multiplications and additions that the layers need
    forward and backward, a second, against those of NumPy's product of two float32 matrices of
    1,024 rows on one core. Activations, losses and Adam count as time and not as work.
    """
    square = np.ones((1024, 1024), np.float32)
    with threadpool_limits(1):
        peak = 2 * 1024**3 / _best_seconds(lambda: square @ square)

    def row(
        name: str, rows: int, minibatch: int, epochs: int, inputs: int, actions: int
    ) -> list[str]:
        spaces = Spaces(gym.spaces.Box(-1, 1, (inputs,)), gym.spaces.Box(-1, 1, (actions,)))
        seen = np.random.default_rng(0).standard_normal((rows, inputs), np.float32)
        words = ["env=cartpole", "preset=null", f"algo.minibatch_size={minibatch}"]
        words += [f"algo.epochs={epochs}", "algo.learning_rate=1e-5"]
        words += ["algo.activation=silu"] * (name == "the op-amp's")
        seconds = []
        for backend, threads in (("numba", 1), ("numba", 2), ("sb3", 1)):
            config = compose_config([*words, f"backend={backend}", f"backend.threads={threads}"])
            trainer = config.backend.build_group(GroupJob(config, spaces, threads))
            experience = Experience(seen, seen, *trainer.act(seen, seen), seen[:, 0].copy())
            seconds.append(_best_seconds(lambda: trainer.learn(experience, 0)))  # noqa: B023
        work = 2 * rows * epochs * (2 * 2 * 64 * inputs + 3 * 64 * (2 * 64 + actions + 1))
        times = (f"{1e6 * each / rows:.1f}" for each in seconds)
        return [
            name,
            f"{rows:,}, {minibatch:,}, {epochs}",
            *times,
            f"{100 * work / seconds[0] / peak:.0f} %",
        ]

    header = ["settings", "rollout, minibatch, epochs", "µs a step", "on two threads", "SB3"]
    plans = ("the op-amp's", 4096, 1024, 4, 36, 7), ("SB3's defaults", 2048, 64, 10, 17, 6)
    table(
        [*header, f"share of {peak / 1e9:.0f} GFLOP/s"],
        (row(*each) for each in sized(plans, plans[:1])),
    )


if __name__ == "__main__":
    run_parts(defaults, peers, update)
