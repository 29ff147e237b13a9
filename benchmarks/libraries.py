"""Each algorithm beside its plain library: python -m benchmarks.libraries [sb3] [rllib]"""

import dataclasses
import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean

from scipy.stats import ttest_ind

from benchmarks.measure import (
    interval,
    orchestrator,
    random_return,
    results,
    run_parts,
    scratch,
    sized,
    table,
)
from orchestrator.config.compose import compose_config
from orchestrator.support.machine import cores

SEEDS, QUICK_STEPS = sized(5, 1), 1088
CARTPOLE, PENDULUM = "env.id=CartPole-v1", "env.id=Pendulum-v1"
# One checkpoint, so that both sides test their final policy.
COMMON = f"""env=gym preset=none env.num_envs=8 env.wrappers.normalize_observation=true
    algo.hidden_sizes=[64,64] env.validation_cases=1 env.test_cases={sized(50, 2)}
    train.checkpoint_every=100000000"""
CONTINUOUS = """algo.learning_rate=0.003 algo.gamma=0.95 algo.tau=0.05 algo.batch_size=64
    algo.rollout_steps=4 algo.updates_per_step=0.25 env.wrappers.frame_stack=2"""
SAC = f"{CONTINUOUS} algo.initial_temperature=0.1"
DQN = "algo.learning_rate=0.002 algo.gamma=0.95 algo.rollout_steps=8 algo.target_update_every=128"
PPO = "algo.rollout_steps=64 algo.epochs=4"
Plan = tuple[str, str, int, str]
"""An algorithm, the env's words, the count of steps and the other words."""
SB3 = (
    ("sac", PENDULUM, 10_240, SAC),
    ("td3", PENDULUM, 10_240, f"{CONTINUOUS} env.wrappers.normalize_reward=true"),
    ("dqn", CARTPOLE, 30_720, f"{DQN} algo.batch_size=64"),
    ("ppo", CARTPOLE, 25_600, PPO),
    ("a2c", CARTPOLE, 20_480, ""),
)
RLLIB = (
    ("sac", f"{PENDULUM} env.kwargs.g=2", 10_240, SAC),
    ("dqn", CARTPOLE, 10_240, f"{DQN} algo.batch_size=32 algo.updates_per_step=0.125"),
    ("ppo", CARTPOLE, 15_360, PPO),
    ("appo", CARTPOLE, 20_480, ""),
    ("impala", CARTPOLE, 20_480, "algo.learning_rate=0.002"),
)


def _words(backend: str, plan: Plan) -> list[str]:
    algo, env, steps, more = plan
    chosen = f"backend={backend} algo={algo} train.steps={sized(steps, QUICK_STEPS)}"
    return f"{COMMON} {env} {chosen} {more}".split()


def _ours(words: Sequence[str]) -> list[float]:
    with scratch() as folder:
        sweep = "-m", f"seed=range(0,{SEEDS})", "hydra.launcher.n_jobs=1"
        orchestrator(*sweep, *words, f"output_dir={folder}")
        return [run["test"]["default"]["return"] for run in results(folder)]


def _plain_command(backend: str, words: Sequence[str]) -> list[str]:
    config = compose_config(words)
    task = config.env
    plan = {
        "name": config.algo.name,
        "algo": dataclasses.asdict(config.algo),
        "env": vars(task)["id"],
        "kwargs": vars(task)["kwargs"],
        "copies": task.num_envs,
        "frames": task.wrappers.frame_stack,
        "normalize_reward": task.wrappers.normalize_reward,
        "steps": config.train.steps,
        "seeds": list(range(SEEDS)),
        "test_seeds": [case["seed"] for case in task.cases("test", task.test_cases)["default"]],
    }
    return [sys.executable, str(Path(__file__).with_name(f"plain_{backend}.py")), json.dumps(plan)]


def _plain(command: Sequence[str]) -> list[float]:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise subprocess.SubprocessError(f"{command} failed:\n{done.stderr}")
    return list(json.loads(done.stdout.splitlines()[-1]))


def _difference(ours: Sequence[float], plain: Sequence[float]) -> str:
    """With Welch's 95 % interval."""
    low = high = gap = fmean(ours) - fmean(plain)
    if len({*ours}) > 1 or len({*plain}) > 1:
        low, high = ttest_ind(ours, plain, equal_var=False).confidence_interval()
    return f"{gap:+.0f} ({low:+.0f} to {high:+.0f})"


def _compare(backend: str, plans: Sequence[Plan]) -> None:
    plans = plans[: sized(None, 1)]

    def rows() -> Iterator[list[str]]:
        with ThreadPoolExecutor(cores()) as pool:
            jobs = [
                (pool.submit(_plain, _plain_command(backend, words)), pool.submit(_ours, words))
                for words in (_words(backend, plan) for plan in plans)
            ]
            for (algo, env, steps, _), (theirs, own) in zip(plans, jobs, strict=True):
                ours, plain = own.result(), theirs.result()
                gap = _difference(ours, plain)
                yield [
                    *(algo, env.removeprefix("env.id=").replace(" env.kwargs.", ", ")),
                    *(
                        f"{sized(steps, QUICK_STEPS):,}",
                        interval(ours, ".0f"),
                        interval(plain, ".0f"),
                        gap,
                    ),
                    random_return("env=gym", "preset=none", *env.split()),
                ]

    header = ["algo", "env", "steps", "orchestrator", "plain library", "difference"]
    table([*header, "random actions"], rows())


def sb3() -> None:
    """Beside plain Stable-Baselines3

    The final policy's mean return on 50 test cases, over five seeds with 95 % intervals.
    `benchmarks/plain_sb3.py` has none of our code and gets the same settings, wrappers and test
    cases; `benchmarks/libraries.py` lists them. Observations are normalised throughout, with
    `VecNormalize` on the plain side. SAC and TD3 stack two frames, and TD3 normalises rewards too.
    Runs this short vary much from seed to seed, so only a large loss would show.
    """
    _compare("sb3", SB3)


def rllib() -> None:
    """Beside plain RLlib

    As for SB3, with `benchmarks/plain_rllib.py`: RLlib's own `Algorithm` in one process, with its
    own modules, `MeanStdFilter` and uniform replay buffer. That buffer holds observations as they
    were normalised when seen. Its IMPALA and APPO learn in a thread, so their figures differ from
    one run to the next. Its replay is slow, so DQN gets fewer steps, and SAC a pendulum under
    weak gravity, which takes fewer to learn.
    """
    _compare("rllib", RLLIB)


if __name__ == "__main__":
    run_parts(sb3, rllib)
