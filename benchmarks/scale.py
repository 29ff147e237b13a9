"""Many runs: python -m benchmarks.scale"""

import json
import shutil
import uuid

import yaml

from benchmarks.measure import (
    SEEDS,
    interval,
    orchestrator,
    run_parts,
    scratch,
    sized,
    table,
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
            rows.append([f"`{verb}`", interval(seconds)])
    table(["on 1,000 runs", "s"], rows)


if __name__ == "__main__":
    run_parts(listing)
