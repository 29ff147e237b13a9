"""Keeps a command from writing over a file that it reads."""

import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from orchestrator.runs.folder import Run
from orchestrator.support.errors import UserError

# What commands read of a run's folder. Users may keep their own files beside these.
_RUN_FILES = ("config.yaml", "result.json", "metrics.jsonl", "tracking.json")
_RUN_FOLDERS = ("checkpoints", "inputs", "recordings")


def check_out(path: Path, suffixes: Sequence[str], *inputs: object) -> None:
    """Refuse an `out=` that could not be written, before the work that would fill it.

    It may not be one of the `inputs`: the paths, runs and tasks that the command reads.
    """
    refuse_to_overwrite(path, *inputs)
    if path.suffix.lower() not in suffixes:
        raise UserError(f"out={path}: the name must end in {' or '.join(suffixes)}.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        existed = path.exists()
        path.open("ab").close()
        if not existed:
            path.resolve().unlink()
    except OSError as error:
        raise UserError(f"out={path}: cannot write there ({error.strerror}).") from error


def refuse_to_overwrite(path: Path, *inputs: object) -> None:
    """Raises `UserError` if `path` is a file that `inputs` name.

    An input is a path, or whatever holds some: a run, a task with its settings, or a circuit with
    the files that it includes. Files are compared, not their names, so links are seen through.
    """
    if not os.path.isfile(path):  # noqa: PTH113 (Path's raises for a long name)
        return
    for name in dict.fromkeys(_names(inputs, {})):
        with suppress(OSError, ValueError, RuntimeError):  # most texts name no file
            if path.samefile(Path(name).expanduser()):
                alias = "" if Path(name).absolute() == path.absolute() else f" (as {name})"
                raise UserError(
                    f"{path} is an input of this command{alias}, and would be overwritten. "
                    "Give out= another name."
                )


def _names(value: object, seen: dict[int, object]) -> Iterator[str]:
    """Every path in the value. Strings count too, since that is how `env.kwargs` name a file."""
    if isinstance(value, str | Path):
        yield str(value)
    elif id(value) not in seen and (members := _members(value)):
        seen[id(value)] = value
        for member in members:
            yield from _names(member, seen)


def _members(value: object) -> list[object]:
    if isinstance(value, Run):
        stored = [path for name in _RUN_FOLDERS for path in (value.folder / name).rglob("*")]
        return [*(value.folder / name for name in _RUN_FILES), *stored]
    if dataclasses.is_dataclass(value):
        # Its attributes include what was loaded from its fields, such as a task's circuit.
        value = getattr(value, "__dict__", {})
    if isinstance(value, Mapping):
        return list(value.values())
    return list(value) if isinstance(value, list | tuple) else []
