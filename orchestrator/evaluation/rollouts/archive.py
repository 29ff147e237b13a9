"""Trajectories on disk: one NPZ file without pickle, or a Minari dataset."""

import json
import math
import tempfile
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from orchestrator.envs.spaces import observation_layout
from orchestrator.evaluation.rollouts.trajectory import PER_STEP, Trajectory, in_order, split
from orchestrator.policy.layout import from_parts, parts
from orchestrator.policy.policy import GROUP
from orchestrator.roles.agents import Group
from orchestrator.support.errors import UserError
from orchestrator.support.files import check_format
from orchestrator.support.nests import join

FORMAT = 2
"""A file of one agent's trajectories keeps format 1."""
_PLACES = ("episode", "slot", "start")


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """A place to write, which becomes `path` only if all goes well."""
    with tempfile.TemporaryDirectory(prefix=".new-", dir=path.parent) as scratch:
        yield (draft := Path(scratch, path.name))
        draft.replace(path)


def write_npz(path: Path, trajectories: Sequence[Trajectory], groups: Mapping[str, Group]) -> None:
    """With groups of agents, the names of a group's arrays start with the group's and a dot."""
    if [(name, group.slots) for name, group in groups.items()] == [(GROUP, 1)]:
        arrays = {"format": 1, **_arrays(trajectories, groups[GROUP])}
    else:
        names = list(dict.fromkeys(t.group for t in trajectories))
        arrays = {"format": FORMAT, "groups": json.dumps(names)}
        for name in names:
            own = _arrays([t for t in trajectories if t.group == name], groups[name])
            arrays |= {f"{name}.{key}": values for key, values in own.items()}
    with drafted(path) as draft, draft.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)


def _arrays(trajectories: Sequence[Trajectory], group: Group) -> dict[str, Any]:
    layout = observation_layout(group.observation_space)
    observations = join([t.observations for t in trajectories])
    return {
        "layout": json.dumps(layout),
        "cases": json.dumps([dict(t.case) for t in trajectories], default=float),
        "lengths": [len(t) for t in trajectories],
        **{
            key: [getattr(t, key) for t in trajectories]
            for key in ("terminated", "truncated", *_PLACES)
        },
        **{name: array for name, _, array in parts(layout, observations, "observations")},
        **{name: join([getattr(t, name) for t in trajectories]) for name in PER_STEP},
    }


def load_trajectories(path: str | Path) -> list[Trajectory]:
    """The trajectories in an NPZ file that `rollout` wrote."""
    try:
        with np.load(path, allow_pickle=False) as file:
            version = file["format"].item() if "format" in file else None
            check_format({"format": version}, FORMAT, Path(path))
            if "groups" not in file:
                return _read_group(file, "", GROUP)
            names = json.loads(file["groups"].item())
            return in_order(t for name in names for t in _read_group(file, f"{name}.", name))
    except (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise UserError(f"Cannot read trajectories from {path}: {error}") from error


def _read_group(file: Any, prefix: str, group: str) -> list[Trajectory]:
    layout, cases = (json.loads(file[prefix + key].item()) for key in ("layout", "cases"))
    stored = {k: file[prefix + k].tolist() for k in ("terminated", *_PLACES) if prefix + k in file}
    facts = [
        {"case": case, "group": group, "episode": row} | {k: x[row] for k, x in stored.items()}
        for row, case in enumerate(cases)
    ]
    observations = from_parts(layout, file, f"{prefix}observations")
    return split(
        facts, file[f"{prefix}lengths"], observations, {k: file[prefix + k] for k in PER_STEP}
    )


def write_minari(path: Path, trajectories: Sequence[Trajectory], group: Group) -> None:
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
        spaces = group.observation_space, group.action_space
        storage = MinariStorage.new(draft / "data", *spaces, jpeg_encoding=False)
        storage.update_metadata({"dataset_id": path.name, "minari_version": minari.__version__})
        storage.update_episodes(map(episode, trajectories))
