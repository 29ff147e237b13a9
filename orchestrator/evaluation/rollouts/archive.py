"""Trajectories on disk: one NPZ file without pickle, or a Minari dataset."""

import json
import math
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from orchestrator.envs.spaces import observation_layout
from orchestrator.evaluation.rollouts.trajectory import PER_STEP, Trajectory, split
from orchestrator.policy.layout import Layout, parts
from orchestrator.support.errors import UserError
from orchestrator.support.files import check_format
from orchestrator.support.nests import join

FORMAT = 1


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """A place to write, which becomes `path` only if all goes well."""
    with tempfile.TemporaryDirectory(prefix=".new-", dir=path.parent) as scratch:
        yield (draft := Path(scratch, path.name))
        draft.replace(path)


def write_npz(path: Path, trajectories: Sequence[Trajectory], space: gym.Space[Any]) -> None:
    layout, observations = observation_layout(space), join([t.observations for t in trajectories])
    arrays: dict[str, Any] = {
        "format": FORMAT,
        "layout": json.dumps(layout),
        "cases": json.dumps([dict(t.case) for t in trajectories], default=float),
        "lengths": [len(t) for t in trajectories],
        "terminated": [t.terminated for t in trajectories],
        "truncated": [t.truncated for t in trajectories],
        **{name: array for name, _, array in parts(layout, observations, "observations")},
        **{name: join([getattr(t, name) for t in trajectories]) for name in PER_STEP},
    }
    with drafted(path) as draft, draft.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)


def load_trajectories(path: str | Path) -> list[Trajectory]:
    """The trajectories in an NPZ file that `rollout` wrote."""
    try:
        with np.load(path, allow_pickle=False) as file:
            version = file["format"].item() if "format" in file else None
            check_format({"format": version}, FORMAT, Path(path))
            observations = _nested(file, json.loads(file["layout"].item()), "observations")
            cases, columns = json.loads(file["cases"].item()), {k: file[k] for k in PER_STEP}
            return split(cases, file["lengths"], file["terminated"], observations, columns)
    except (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise UserError(f"Cannot read trajectories from {path}: {error}") from error


def _nested(file: Any, layout: Layout, name: str) -> Any:
    if "parts" not in layout:
        return file[name]
    pairs = zip(layout["keys"], layout["parts"], strict=True)
    members = {key: _nested(file, part, f"{name}.{key}") for key, part in pairs}
    return members if layout["kind"] == "dict" else tuple(members.values())


def write_minari(
    path: Path,
    trajectories: Sequence[Trajectory],
    observation_space: gym.Space[Any],
    action_space: gym.Space[Any],
) -> None:
    """Through Minari's storage class, as its `create_dataset_*` write under the home folder."""
    import minari
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    def episode(trajectory: Trajectory) -> Any:
        is_last = np.arange(len(trajectory)) == len(trajectory) - 1
        extras = {
            "processed_rewards": trajectory.rewards,
            "log_probabilities": trajectory.log_probabilities,
            "values": trajectory.values,
        }
        return EpisodeBuffer(
            seed=int(trajectory.case["seed"]) if "seed" in trajectory.case else None,
            observations=trajectory.observations,
            actions=trajectory.actions,
            rewards=trajectory.raw_rewards,
            terminations=is_last & trajectory.terminated,
            truncations=is_last & trajectory.truncated,
            # Minari's first info is the reset's.
            infos={name: np.insert(array, 0, math.nan) for name, array in extras.items()},
        )

    with drafted(path) as draft:
        draft.mkdir()
        spaces = observation_space, action_space
        storage = MinariStorage.new(draft / "data", *spaces, jpeg_encoding=False)
        storage.update_metadata({"dataset_id": path.name, "minari_version": minari.__version__})
        storage.update_episodes(map(episode, trajectories))
