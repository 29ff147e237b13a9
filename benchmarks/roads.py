"""The traffic scenes without lights: python -m benchmarks.roads [PART...]"""

import shutil
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from benchmarks.measure import (
    QUICK,
    SEEDS,
    interval,
    listed,
    orchestrator,
    results,
    run_parts,
    scratch,
    sized,
    table,
)
from benchmarks.road_simulators import agreement, speed
from orchestrator_traffic.pictures.storage import read_recording

IMAGES = Path(__file__).parents[1] / "docs" / "images"
SMALL = ["env.steps=60", "env.num_envs=2", "algo.rollout_steps=4", "train.steps=8"]
SMALL += ["env.validation_cases=1", "env.test_cases=1", "env.pictures=false"]
Scores = dict[str, float]


def train(env: str, *words: str, picture: bool = False) -> list[Any]:
    """Each seed's result, with the whole command's seconds as `command_seconds`."""
    found = []
    for seed in SEEDS:
        is_drawn = picture and not QUICK and seed == SEEDS[0]
        with scratch() as folder:
            settings = [f"seed={seed}", f"env.pictures={is_drawn}", *words, *sized([], SMALL)]
            cost = orchestrator(f"env={env}", "algo=ppo", f"output_dir={folder}", *settings)
            found.append(results(folder)[0] | {"command_seconds": cost.seconds})
            _check_none_failed(found[-1])
            if is_drawn:
                (kept,) = folder.glob("runs/*/recordings/test_sumo.npz")
                found[-1]["recording"] = read_recording(kept)
                (plot,) = folder.glob("runs/*/plots/test_sumo_space_time.png")
                shutil.copy(plot, IMAGES / f"{env}_space_time.png")
    return found


def _check_none_failed(result: Any) -> None:
    """A failed episode counts as a standstill, which in a baseline would flatter the policy."""
    for name, scores in result["test"].items():
        if any(means.get("failed") for means in (scores, *result["baselines"][name].values())):
            raise RuntimeError("SUMO failed in a test episode, so the figures are void.")


def drivers(runs: Sequence[Any], set_name: str = "sumo") -> dict[str, list[Scores]]:
    """The policy's scores for each seed, then the baselines', which no seed changes."""
    rivals = runs[0]["baselines"][set_name]
    scores = {name.replace("_", " "): [means] for name, means in rivals.items()}
    return {"policy": [run["test"][set_name] for run in runs], **scores}


def figure(scores: Sequence[Scores], metric: str, form: str = ".2f") -> str:
    return interval((means[metric] for means in scores), form)


def gains(scores: dict[str, list[Scores]], metric: str, who: str = "policy") -> list[float]:
    return [100 * (means[metric] / scores["all human"][0][metric] - 1) for means in scores[who]]


def took(runs: Sequence[Any]) -> str:
    seconds = listed((run["command_seconds"] for run in runs), ".0f")
    return f"\nThe whole command took {seconds} s on one core, tests included."


def ring() -> None:
    """Roads: the ring

    `env=ring algo=ppo`, trained on `native` with seeds 0 to 2, and scored on 12 unseen rings of 220
    to 270 m on SUMO. Intervals are 95 % over training seeds. Shares are of the uniform-flow speed;
    they can pass 100 % because an automated vehicle may keep a shorter gap than a human does. Each
    metre that it gives up is worth about 1.1 points. FollowerStopper has the same safe speed, is
    told the length, and has its speed and gaps tuned on training episodes.
    """
    runs = train("ring", picture=True)
    scores = drivers(runs)

    def shares(of: Sequence[Scores], metric: str) -> list[float]:
        return [100 * means[metric] / means["uniform_speed"] for means in of]

    table(
        [
            "simulator",
            "driver",
            "m/s",
            "whole episode (%)",
            "last 100 s (%)",
            "collisions",
            "fuel (g/km)",
        ],
        (
            [
                *(simulator, name, figure(of, "mean_speed")),
                *(interval(shares(of, metric)) for metric in ("mean_speed", "settled_speed")),
                f"{fmean(means['collisions'] for means in of):g}",
                figure(of, "fuel", ".0f") if simulator == "SUMO" else "-",
            ]
            for simulator, group in (
                ("SUMO", scores),
                ("native, 100 rings", drivers(runs, "default")),
            )
            for name, of in group.items()
        ),
    )
    print(took(runs), end="\n\n")
    if recording := runs[0].get("recording"):
        along = np.stack(recording.frames[-200:])["along"]
        gaps = ((np.roll(along, 1, axis=1) - along) % 245 - 5).mean(axis=0)
        print(
            f"In the last 100 s of the picture (245 m), the automated vehicle keeps a gap of "
            f"{gaps[0]:.1f} m and the humans {gaps[1:].mean():.1f} m. Uniform flow has 6.1 m.\n"
        )
    print("\n![The ring on SUMO, with humans and with the policy](../images/ring_space_time.png)")


def against_humans(env: str, key: str, values: Sequence[int], others: Sequence[str]) -> None:
    rows, timed = [], []
    for value in values:
        timed += (runs := train(env, f"env.{key}={value}"))
        scores = drivers(runs)
        for name, of in scores.items():
            if name == "all human" and len(timed) > len(runs):
                continue
            rows.append(
                [
                    "-" if name == "all human" else value,
                    name,
                    figure(of, "mean_speed"),
                    interval(gains(scores, "mean_speed", name), "+.0f"),
                    *(figure(of, metric, ".0f") for metric in others),
                    f"{fmean(means['collisions'] for means in of):.2g}",
                    figure(drivers(runs, "default")[name], "mean_speed"),
                ]
            )
    header = [key, "driver", "m/s", "against humans (%)", *others, "collisions", "m/s on native"]
    table(header, rows)
    print(took(timed))


def figure_eight() -> None:
    """Roads: the figure eight

    `env=figure_eight algo=ppo`, trained on `native` with seeds 0 to 2 and scored on 12 unseen
    episodes on SUMO, with 95 % intervals over training seeds. Fuel is in g/km. All 14 vehicles are
    automated here, and they may drive more briskly than humans: `full throttle` is what that gains
    with no learning, and it is most of the gain. The length of training was chosen on validation
    cases, after a test had shown that shorter runs can stall below `full throttle`.
    """
    against_humans("figure_eight", "automated", [14], ["fuel"])


def figure_eight_mixed() -> None:
    """Roads: the figure eight with humans in it

    The same with 7 and 1 of the 14 vehicles automated. The policy beats `full throttle`, but gains
    far less than with all 14, since gathering the humans into one platoon takes much of the
    episode. With one automated vehicle, most of the gain on `native` does not carry over to SUMO.
    """
    against_humans("figure_eight", "automated", sized([7, 1], [1]), ["fuel"])


def merge() -> None:
    """Roads: the merge

    `env=merge algo=ppo`, trained on `native` with seeds 0 to 2 and scored on 12 unseen episodes on
    SUMO, with 95 % intervals over training seeds. Throughput is in vehicles an hour and delay in
    seconds. Human traffic leaves the ramp's 100 vehicles an hour almost no gap, and their standing
    queue is what lowers its mean speed. The policy gains by opening gaps for them, and not by
    calming waves.
    """
    against_humans(
        "merge",
        "automated_percent",
        sized([10, 25, 33], [10]),
        ["throughput", "ramp_throughput", "delay"],
    )


def bottleneck() -> None:
    """Roads: the bottleneck

    `env=bottleneck algo=ppo`, trained on SUMO with seeds 0 to 2 and scored on 6 unseen episodes,
    with 95 % intervals over training seeds. Outflow is in vehicles an hour over the last 500 s. The
    preset learns one speed limit from 40 episodes (`env.meter=true`).
    """
    runs = train("bottleneck", "env.test_cases=6")
    scores = drivers(runs, "default")
    table(
        ["driver", "outflow", "against humans (%)", "m/s", "delay (s)", "collisions"],
        (
            [
                *(name, figure(of, "outflow", ".0f")),
                interval(gains(scores, "outflow", name), "+.1f"),
                *(figure(of, "mean_speed"), figure(of, "delay", ".0f")),
                f"{fmean(means['collisions'] for means in of):.2g}",
            ]
            for name, of in scores.items()
        ),
    )
    print(took(runs))


if __name__ == "__main__":
    run_parts(
        *(agreement, speed, ring, figure_eight, figure_eight_mixed),
        *(merge, bottleneck),
    )
