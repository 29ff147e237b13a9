"""A direct search over the settings of a rule, on a road without lights."""

from collections.abc import Callable
from contextlib import closing
from statistics import fmean
from typing import Any

import numpy as np

from benchmarks.measure import sized
from orchestrator.config.compose import compose_config

Rule = Callable[[Any, Any, float], Any]
"""From each copy's settings and observation, and the share of the episode done, to its action."""


def _speeds(task: Any, rule: Rule, settings: Any, seeds: Any) -> Any:
    with closing(task.make_env(len(settings))) as env:
        seen, _ = env.reset(options={"cases": [{"seed": seed} for seed in seeds]})
        for step in range(env.time_limit):
            seen, *_, info = env.step(rule(settings, seen, step / env.time_limit))
    return info["metres"] / info["road_seconds"]


def searched(env: str, word: str, size: int, rule: Rule) -> list[str]:
    """The speed of humans and of the best settings on the test cases, and the gain."""
    task, rng = compose_config([f"env={env}", f"env.{word}"]).env, np.random.default_rng(0)
    mean, spread, count = np.zeros(size), np.ones(size), sized(256, 40)
    for round_ in range(sized(40, 1)):
        tried = mean + spread * rng.normal(size=(count, size))
        best = tried[np.argsort(-_speeds(task, rule, tried, [round_] * count))[:32]]
        mean, spread = best.mean(0), 0.6 * spread + 0.4 * best.std(0)
    cases = task.cases("test", sized(100, 2))["default"]
    found = _speeds(task, rule, np.tile(mean, (len(cases), 1)), [x["seed"] for x in cases]).mean()
    human = fmean(x.metrics["mean_speed"] for x in task.all_human(cases))
    return [f"{human:.2f}", f"{found:.2f}", f"{100 * (found / human - 1):+.0f}"]
