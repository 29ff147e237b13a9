import json
import math

import numpy as np
import pytest

from orchestrator.config import compose
from orchestrator.config.stored import as_tree, as_yaml


class Shelf:
    """Writes run folders as training leaves them, with the scores that a test asks for."""

    def __init__(self, output_dir):
        self.output_dir, self.count, self._configs = output_dir, 0, {}

    def add(self, words, scores, seeds=None, points=20, **facts):
        if words not in self._configs:
            self._configs[words] = as_yaml(as_tree(compose.compose_config(words.split())))
        names = []
        for seed, score in zip(seeds or range(len(scores)), scores, strict=True):
            self.count += 1
            folder = self.output_dir / "runs" / f"run-{self.count}"
            folder.mkdir(parents=True)
            config = self._configs[words].replace("\nseed: 0\n", f"\nseed: {seed}\n")
            (folder / "config.yaml").write_text(config, "utf-8")
            result = {
                "format": 1,
                "run_id": None,
                "status": "finished",
                "steps": 1000 * points,
                "seconds": points / 2,
                "started": self.count,
                "objective": "return",
                "test": {"default": {"return": score, "cost": score / 10}},
                "best": {"score": score + 1, "validation": {"default": {"return": score + 1}}},
                "cases": {"default": "same"},
            }
            (folder / "result.json").write_text(json.dumps(result | facts))
            (folder / "metrics.jsonl").write_text(self._journal(score, points))
            names.append(folder.name)
        return names

    def _journal(self, score, points):
        noise, lines = np.random.default_rng(self.count).normal(1, 0.05, points), [{"format": 1}]
        for index in range(1, points + 1):
            value = score * (1 - math.exp(-4 * index / points)) * noise[index - 1]
            metrics = {"train/return": value, "train/steps_per_second": 2000.0}
            metrics |= {f"loss/{name}": value / 7 for name in ("policy", "value", "entropy", "kl")}
            if index % max(1, points // 10) == 0:
                metrics["validation/default/return"] = value
            lines.append(
                {"step": 1000 * index, "seconds": index / 2, "time": 0, "metrics": metrics}
            )
        return "".join(json.dumps(line) + "\n" for line in lines)


@pytest.fixture
def shelf(tmp_path):
    return Shelf(tmp_path / "outputs")
