"""Large runs and many runs: python -m benchmarks.scale [tenfold] [parallel] [listing]"""

import json
import shutil
import uuid
from collections.abc import Iterator
from statistics import fmean

import yaml

from benchmarks.measure import (
    SEEDS,
    interval,
    orchestrator,
    run_parts,
    scratch,
    sized,
    table,
    verdict,
)

SIZES = sized(
    [("env=cartpole", 51_200, 100, 32), ("env=opamp", 122_880, 1000, 256)],
    [("env=cartpole", 1024, 4, 2)],
)
"""Steps, test cases and envs."""


def tenfold() -> None:
    """Ten times the size

    A run, and the same with ten times its steps, test cases or envs. CartPole's is its preset. The
    op-amp's has a twentieth of its preset's steps. Each is the whole command with seeds 0 to 2, so
    start-up is in every row. Memory is the peak sum over its processes. No row should take over ten
    times as long as the first, and more steps should add under a tenth to the memory.
    """

    def costs(*words: str) -> tuple[list[float], list[float]]:
        with scratch() as folder:
            runs = [orchestrator(*words, f"seed={seed}", f"output_dir={folder}") for seed in SEEDS]
        return [run.seconds for run in runs], [run.peak_bytes / 1e6 for run in runs]

    def rows() -> Iterator[list[str]]:
        for env, steps, cases, envs in SIZES:
            usual = [f"train.steps={steps}", f"env.test_cases={cases}", f"env.num_envs={envs}"]
            first = costs(env, *usual)
            yield [
                f"`{' '.join([env, *usual])}`",
                interval(first[0]),
                interval(first[1], ".0f"),
                "",
            ]
            for word in usual:
                seconds, memory = costs(env, *usual, f"{word}0")
                is_met = fmean(seconds) <= 10 * fmean(first[0])
                target = "time in proportion"
                if word == usual[0]:
                    is_met &= fmean(memory) <= 1.1 * fmean(first[1])
                    target += ", memory flat"
                yield [
                    f"`{word}0`",
                    interval(seconds),
                    interval(memory, ".0f"),
                    verdict(target, is_met),
                ]

    table(["", "s", "MB", "target"], rows())


def parallel() -> None:
    """A sweep on two cores

    Eight seeds of `env=cartpole`, timed three times each way in turn.
    """

    def seconds(jobs: int) -> float:
        size = sized(["seed=range(0,8)"], ["seed=0,1", "train.steps=1024"])
        with scratch() as folder:
            words = "-m", "env=cartpole", *size, f"hydra.launcher.n_jobs={jobs}"
            return orchestrator(*words, f"output_dir={folder}").seconds

    pairs = [(seconds(1), seconds(2)) for _ in SEEDS]
    ratios = [one / two for one, two in pairs]
    figures = *map(interval, zip(*pairs, strict=True)), interval(ratios, ".2f")
    table(
        ["in sequence, s", "two at a time, s", "ratio", "target"],
        [[*figures, verdict("1.7", fmean(ratios) >= 1.7)]],
    )


def listing() -> None:
    """A thousand runs

    One real run with a full curve is copied as 100 configs of 10 seeds. Each verb is timed
    three times.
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
        rows = []
        for verb in ("runs", "compare"):
            seconds = [orchestrator(verb, f"output_dir={folder}").seconds for _ in SEEDS]
            rows.append([f"`{verb}`", interval(seconds), verdict("5 s", max(seconds) <= 5)])
    table(["on 1,000 runs", "s", "target"], rows)


if __name__ == "__main__":
    run_parts(tenfold, parallel, listing)
