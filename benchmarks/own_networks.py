"""Own networks, and presets: python -m benchmarks.own_networks [networks] [presets] [zoo]"""

import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.measure import (
    SEEDS,
    listed,
    orchestrator,
    results,
    run_parts,
    scratch,
    sized,
    table,
)
from orchestrator.config.compose import compose_config
from orchestrator.runs.journal import read_points, series
from orchestrator.support.machine import cores

EXAMPLES = "examples.own_network"
TINY = ["train.steps=2048", "env.test_cases=2", "env.validation_cases=2"]
HIDDEN = f"""env=gym env.id={EXAMPLES}.envs:cartpole_without_velocities algo.memory=lstm
    env.num_envs=32 env.wrappers.normalize_observation=true algo.hidden_sizes=[64]
    algo.rollout_steps=32 algo.minibatch_size=256 algo.epochs=8 algo.gamma=0.98 algo.gae_lambda=0.9
    algo.learning_rate=[0.004,0] algo.reward_scale=0.1 train.steps=204800 train.target_score=500
    train.checkpoint_every=10240"""
DOORS = f"""env=gym env.id={EXAMPLES}.envs:Doors env.action_mask=true env.log_info=[illegal]
    env.num_envs=32 algo.hidden_sizes=[] algo.rollout_steps=10 algo.minibatch_size=320 algo.epochs=4
    algo.learning_rate=[0.01,0] algo.entropy_coefficient=0.05 train.steps=32000"""
RESIDUAL = f"""env=cartpole algo.encoder={{_target_:{EXAMPLES}.encoders.Residual,width:32}}
    algo.hidden_sizes=[] algo.learning_rate=0.002 train.checkpoint_every=5120"""
RESIDUAL_STEPS = sized(40_960, 10_240)
ZOO = {
    ("Acrobot-v1", "ppo"): (-73.5, 18.2, 1_000_000),
    ("MountainCar-v0", "dqn"): (-100.8, 9.9, 120_000),
    ("Pendulum-v1", "ppo"): (-172.2, 104.2, 100_000),
    ("Pendulum-v1", "sac"): (-157.0, 88.7, 20_000),
    ("MountainCarContinuous-v0", "sac"): (94.7, 1.1, 50_000),
    ("LunarLander-v3", "ppo"): (242.1, 31.8, 1_000_000),
}
"""The mean return, its deviation over episodes and the steps, from rl-zoo3's `benchmark.md`."""
PLAY_ZOO_MODEL = """
import json, sys, gymnasium, stable_baselines3
model, env, totals = stable_baselines3.PPO.load(sys.argv[1]), gymnasium.make("Pendulum-v1"), []
for seed in json.loads(sys.argv[2]):
    seen, _ = env.reset(seed=seed)
    totals.append(0.0)
    for _ in range(200):
        seen, reward, *_ = env.step(model.predict(seen, deterministic=True)[0])
        totals[-1] += float(reward)
print(sum(totals) / len(totals))
"""


def _train(folder: Path, name: str, *words: str) -> dict[str, Any]:
    orchestrator(*words, f"name={name}", f"output_dir={folder}", OMP_NUM_THREADS="1")
    return results(folder, name)[0]


def _each_seed(job: Any, plans: Sequence[Any]) -> Iterator[tuple[Any, list[Any]]]:
    """Calls `job(folder, plan, seed)`, one on each core."""

    def in_a_folder(plan: Any, seed: int) -> Any:
        with scratch() as folder:
            return job(folder, plan, seed)

    with ThreadPoolExecutor(cores()) as pool:
        begun = [[pool.submit(in_a_folder, plan, seed) for seed in SEEDS] for plan in plans]
        for plan, jobs in zip(plans, begun, strict=True):
            yield plan, [each.result() for each in jobs]


def _return(run: dict[str, Any]) -> float:
    return float(run["test"]["default"]["return"])


def _network_run(folder: Path, plan: tuple[str, str, str], seed: int) -> dict[str, Any]:
    _, backend, given = plan
    words = [*given.split(), f"backend={backend}", f"seed={seed}"]
    if given is not RESIDUAL:
        run = _train(folder, "whole", *words, *sized([], TINY))
        shares = series(read_points(folder / "runs/whole")[0], "train/info/illegal")
        seen = [*(share for _, share in shares), run["test"]["default"].get("illegal", 0)]
        return run | {"check": ("illegal actions", any(seen)) if shares else None}
    run = _train(folder, "whole", *words, f"train.steps={RESIDUAL_STEPS}")
    _train(folder, "halves", *words, f"train.steps={RESIDUAL_STEPS // 2}", "train.test=false")
    orchestrator("resume", "run=halves", f"train.steps={RESIDUAL_STEPS}", f"output_dir={folder}")
    orchestrator("export", "run=whole", f"output_dir={folder}")
    files = {x.read_bytes() for x in folder.glob(f"runs/*/checkpoints/{run['steps']}/policy.npz")}
    is_same = len(files) == 1 and results(folder, "halves")[0]["steps"] == run["steps"]
    return run | {"check": ("exported, and resumed bit for bit", is_same)}


def networks() -> None:
    """Memory, masks and an encoder

    PPO's test return on 100 cases for each of three seeds, with the envs and the encoder of
    `examples/own_network/`. `benchmarks/own_networks.py` has the settings, which are the same on
    both backends. CartPole counts as solved at 475, and training stops once validation gives 500.
    Doors pays at most 1, and a third without memory. Its illegal actions are counted in training
    and in the test. Seconds are the median of training with validation, with a run on each core.
    """
    tasks = {
        "CartPole without velocities, LSTM": HIDDEN,
        "Doors, masks and LSTM": f"{DOORS} algo.memory=lstm",
        "Doors, masks alone": DOORS,
        "CartPole, residual encoder with LayerNorm": RESIDUAL,
    }
    plans = [(name, backend, x) for name, x in tasks.items() for backend in ("sb3", "rllib")]

    def rows() -> Iterator[list[str]]:
        for (name, backend, _), runs in _each_seed(_network_run, plans):
            checks = [run["check"] for run in runs if run["check"]]
            count = sum(holds for _, holds in checks)
            yield [
                *(name, backend, listed(map(_return, runs), ".4g")),
                listed((run["steps"] / 1000 for run in runs), ".0f"),
                f"{sorted(run['seconds'] for run in runs)[len(runs) // 2]:.0f}",
                f"{checks[0][0]} in {count} of {len(runs)} runs" if checks else "",
            ]

    table(["task", "backend", "test return", "steps, in thousands", "seconds", ""], rows())


def _preset_run(folder: Path, plan: tuple[str, str], seed: int) -> dict[str, Any]:
    words = f"env=gym env.id={plan[0]} algo={plan[1]} seed={seed} train.test_checkpoint=last"
    return _train(folder, "run", *words.split(), *sized([], TINY))


def presets() -> None:
    """The presets beside rl-zoo3

    The last checkpoint's mean return on 100 test cases, for each of three seeds on SB3. The presets
    were tuned on other seeds and on the validation cases, starting from rl-zoo3's settings. Its
    figures are from the table in its `benchmark.md` (Raffin et al.): one run each, with the
    deviation over episodes, and for LunarLander on version 2. Seconds are the median of training
    with validation, with a run on each core.
    """

    def rows() -> Iterator[list[str]]:
        for plan, runs in _each_seed(_preset_run, list(ZOO)):
            (mean, deviation, steps), returns = ZOO[plan], [*map(_return, runs)]
            yield [
                *(*plan, listed(returns), f"{fmean(returns):.1f}", f"{runs[0]['steps']:,}"),
                f"{sorted(run['seconds'] for run in runs)[len(runs) // 2]:.0f}",
                *(f"{mean} ± {deviation}", f"{steps:,}"),
                f"{sum(x >= mean - deviation for x in returns)} of {len(runs)}",
            ]

    ours = ["env", "algo", "by seed", "mean", "steps", "seconds"]
    table([*ours, "rl-zoo3", "its steps", "seeds within that or better"], rows())


def zoo() -> None:
    """One run on rl-zoo3 itself

    A check that its table and our scores measure the same. rl-zoo3 trains PPO on Pendulum with its
    own settings and seed 0. Plain SB3 plays its last model on our 100 test cases, and `import`
    scores the same file.
    """
    cases = compose_config(["env.id=Pendulum-v1"]).env.cases("test", 100)["default"]
    with scratch() as folder:
        words = f"--algo ppo --env Pendulum-v1 --seed 0 --eval-freq -1 --num-threads 1 -f {folder}"
        command = [sys.executable, "-m", "rl_zoo3.train", *words.split(), *sized([], ["-n", "99"])]
        subprocess.run(command, check=True, capture_output=True)
        (model,) = folder.glob("ppo/*/Pendulum-v1.zip")
        seeds = json.dumps([case["seed"] for case in cases])
        plain = subprocess.check_output([sys.executable, "-c", PLAY_ZOO_MODEL, model, seeds])
        imported = _train(folder, "imported", "import", f"model={model}", "env.id=Pendulum-v1")
    row = [ZOO["Pendulum-v1", "ppo"][0], f"{float(plain):.1f}", f"{_return(imported):.1f}"]
    table(["its table", "played by plain SB3", "imported"], [row])


if __name__ == "__main__":
    run_parts(networks, presets, zoo)
