"""Large runs and many runs: python -m benchmarks.scale [tenfold] [parallel] [listing]"""

import json
import shutil
import uuid

import yaml

from benchmarks.measure import (
    SEEDS,
    listed,
    orchestrator,
    run_parts,
    scratch,
    sized,
    table,
    verdict,
)


def tenfold() -> None:
    """Ten times the size

    `env=cartpole` with its preset, and with ten times its steps, test cases or envs. Each is the
    whole command with seed 0, timed once, so start-up is in every row. Memory is the peak sum over
    its processes. Steps should add no memory, and no row should take over ten times as long.
    """
    steps, cases, envs = sized((51_200, 100, 32), (1024, 4, 2))
    usual = f"train.steps={steps}", f"env.test_cases={cases}", f"env.num_envs={envs}"
    rows, first = [], None
    for change in (usual[0], *(f"{word}0" for word in sized(usual, usual[:1]))):
        with scratch() as folder:
            cost = orchestrator("env=cartpole", *usual, change, f"output_dir={folder}")
        first = first or cost
        time, memory = cost.seconds / first.seconds, cost.peak_bytes / first.peak_bytes
        figures = f"{cost.seconds:.1f}", f"{cost.peak_bytes / 1e6:.0f}"
        wanted = verdict("10 times the time, 1.1 times the memory", time <= 10 and memory <= 1.1)
        rows.append([f"`{change}`", *figures, "" if cost is first else wanted])
    table(["", "s", "MB", "at most"], rows)


def parallel() -> None:
    """A sweep on two cores

    Eight seeds of `env=cartpole`, timed once each way.
    """
    seconds = []
    for jobs in (1, 2):
        with scratch() as folder:
            words = (
                "-m",
                "env=cartpole",
                *sized(["seed=range(0,8)"], ["seed=0,1", "train.steps=1024"]),
            )
            seconds.append(
                orchestrator(
                    *words, f"hydra.launcher.n_jobs={jobs}", f"output_dir={folder}"
                ).seconds
            )
    row = [f"{seconds[0]:.1f}", f"{seconds[1]:.1f}", f"{seconds[0] / seconds[1]:.2f}"]
    row.append(verdict("1.7", seconds[0] / seconds[1] >= 1.7))
    table(["in sequence, s", "two at a time, s", "ratio", "target"], [row])


def listing() -> None:
    """A thousand runs

    One real run with a full curve is copied as 100 configs of 10 seeds. The target is 5 s.
    """
    with scratch() as folder:
        orchestrator(
            "env=cartpole",
            "algo.rollout_steps=8",
            "algo.epochs=1",
            "name=a",
            f"output_dir={folder}",
        )
        real = folder / "runs" / "a"
        config = yaml.safe_load((real / "config.yaml").read_text())
        result = json.loads((real / "result.json").read_text())
        for number in range(1, sized(1000, 20)):
            copy = real.with_name(f"copy-{number}")
            shutil.copytree(real, copy, ignore=shutil.ignore_patterns("checkpoints", "plots"))
            config["seed"], config["algo"]["epochs"] = number % 10, 1 + number // 10
            result["uid"], result["test"]["default"]["return"] = uuid.uuid4().hex, number % 97
            (copy / "config.yaml").write_text(yaml.safe_dump(config))
            (copy / "result.json").write_text(json.dumps(result))
        table(
            ["on 1,000 runs", "s, three times"],
            (
                [verb, listed(orchestrator(verb, f"output_dir={folder}").seconds for _ in SEEDS)]
                for verb in ("runs", "compare")
            ),
        )


if __name__ == "__main__":
    run_parts(tenfold, parallel, listing)
