"""What each backend learns: python -m benchmarks.learning [PART ...]"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from scipy import stats

from benchmarks.measure import listed, orchestrator, results, run_parts, scratch, table
from orchestrator.runs.journal import read_points, series

BACKENDS = ("sb3", "rllib")
PICTURE = Path(__file__).parents[1] / "docs" / "images" / "backends.png"
# A quarter of the preset's steps: RLlib needs several times as long for a step of this env.
OPAMP = ("env=opamp", "train.steps=614400", "train.checkpoint_every=61440")
CARTPOLE = ("env=gym", "env.id=CartPole-v1")
PENDULUM = ("env=gym", "env.id=Pendulum-v1", "train.steps=15000")
OFF_POLICY = (
    ("sac", PENDULUM, BACKENDS, "0,1,2"),
    ("dqn", CARTPOLE, BACKENDS, "0,1,2"),
    ("td3", PENDULUM, ("sb3",), "0,1"),
)
ON_POLICY = (
    ("ppo", CARTPOLE, BACKENDS, "0"),
    ("a2c", CARTPOLE, ("sb3",), "0,1"),
    ("impala", CARTPOLE, ("rllib",), "0,1"),
    ("appo", CARTPOLE, ("rllib",), "0,1"),
)


def sweep(folder: Path, backends: tuple[str, ...], seeds: str, *words: str) -> dict[str, Any]:
    """Each backend's results, two jobs at a time."""
    orchestrator(
        "-m", *words, f"backend={','.join(backends)}", f"seed={seeds}", f"output_dir={folder}"
    )
    return {
        name: results(folder, f"*backend-{name}*" if len(backends) > 1 else "*")
        for name in backends
    }


def parity() -> None:
    figure = Figure(figsize=(10, 3.6), layout="constrained")

    def rows() -> Iterator[list[str]]:
        tasks = (("CartPole", ("env=cartpole",), "return"), ("opamp", OPAMP, "success"))
        for axes, (title, words, metric) in zip(figure.subplots(1, 2), tasks, strict=True):
            with scratch() as folder:
                for name, runs in sweep(folder, BACKENDS, "0,1,2,3,4", *words).items():
                    _draw(axes, folder, name)
                    for cases in runs[0]["test"]:
                        scores = np.array([run["test"][cases][metric] for run in runs])
                        half = stats.t.ppf(0.975, 4) * stats.sem(scores)
                        interval = f"{scores.mean() - half:.4g} to {scores.mean() + half:.4g}"
                        seconds = f"{np.median([run['seconds'] for run in runs]):.0f}"
                        yield [
                            f"{title} {cases} {metric}",
                            name,
                            listed(scores, ".4g"),
                            interval,
                            seconds,
                        ]
            axes.set(
                title=f"PPO on {title}", xlabel="environment steps", ylabel=f"validation {metric}"
            )
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
            axes.legend(loc="lower right")

    table(["test score", "backend", "seeds 0 to 4", "95 % interval of the mean", "s a run"], rows())
    PICTURE.parent.mkdir(exist_ok=True)
    figure.savefig(PICTURE, dpi=100)


def _draw(axes: Any, folder: Path, backend: str) -> None:
    runs = sorted(folder.glob(f"runs/*-{backend}-*"))
    curves = np.array([series(read_points(run)[0], "validation/score") for run in runs])
    steps, scores = curves[..., 0].mean(0), curves[..., 1]
    axes.plot(steps, scores.mean(0), "o-", label=f"{backend}: mean and range of {len(runs)} seeds")
    axes.fill_between(steps, scores.min(0), scores.max(0), alpha=0.2)


def off_policy() -> None:
    _returns(OFF_POLICY)


def on_policy() -> None:
    _returns(ON_POLICY)


def dqn_preset() -> None:
    _returns([("dqn", ("env=cartpole", "env.id=CartPole-v1"), BACKENDS, "0,1,2,3,4")])


def _returns(plans: Sequence[tuple[str, tuple[str, ...], tuple[str, ...], str]]) -> None:
    def rows() -> Iterator[list[str]]:
        for algo, words, backends, seeds in plans:
            with scratch() as folder:
                for name, runs in sweep(folder, backends, seeds, f"algo={algo}", *words).items():
                    returns = listed((run["test"]["default"]["return"] for run in runs), ".0f")
                    cost = (
                        f"{np.median([run['steps'] for run in runs]):,.0f}",
                        f"{np.median([r['seconds'] for r in runs]):.0f}",
                    )
                    yield [algo, words[1].removeprefix("env.id="), name, returns, *cost]

    table(["algo", "env", "backend", "test return by seed", "steps", "s a run"], rows())


def charging() -> None:
    def rows() -> Iterator[list[str]]:
        with scratch() as folder:
            for name, runs in sweep(
                folder, BACKENDS, "0,1,2", "env=ev_charging", "algo=sac"
            ).items():
                shares = [
                    listed(
                        100
                        * run["test"]["default"][metric]
                        / run["baselines"]["default"]["charge_on_arrival"][metric]
                        for run in runs
                    )
                    for metric in ("cost", "energy")
                ]
                same = 0
                for run in folder.glob(f"runs/*-{name}-*"):
                    orchestrator("evaluate", f"run={run}", f"out={folder}/again.csv")
                    first = (run / "evaluations" / "test_default.csv").read_bytes()
                    same += first == (folder / "again.csv").read_bytes()
                yield [name, *shares, f"{same} of {len(runs)}"]

    table(["backend", "cost, %", "energy, %", "same in a new process"], rows())


if __name__ == "__main__":
    run_parts(parity, off_policy, on_policy, dqn_preset, charging)
