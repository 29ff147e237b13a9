"""Many runs: python -m benchmarks.scale [parallel] [listing]"""

import json
import shutil
import uuid

import yaml

from benchmarks.measure import SEEDS, listed, orchestrator, run_parts, scratch, table


def parallel() -> None:
    seconds = []
    for jobs in (1, 2):
        with scratch() as folder:
            words = "-m", "env=cartpole", "seed=range(0,8)", f"hydra.launcher.n_jobs={jobs}"
            seconds.append(orchestrator(*words, f"output_dir={folder}").seconds)
    row = [f"{seconds[0]:.1f}", f"{seconds[1]:.1f}", f"{seconds[0] / seconds[1]:.2f}"]
    table(["8 jobs in sequence, s", "two at a time, s", "ratio"], [row])


def listing() -> None:
    """One real run with a full curve, copied as 100 configs of 10 seeds."""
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
        for number in range(1, 1000):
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
    run_parts(parallel, listing)
