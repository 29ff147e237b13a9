"""Versioned files that a crash leaves either as they were or whole."""

import json
import os
from pathlib import Path
from typing import Any

from orchestrator.support.errors import UserError


class NewerFormat(UserError):
    """The file is not damaged: a later release wrote it."""


def write_atomically(path: Path, content: str | bytes) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
        sync(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def sync(path: Path) -> None:
    """Put a file, or a folder's list of names, on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_json(path: Path, content: dict[str, Any], version: int) -> None:
    write_atomically(path, json.dumps({"format": version, **content}, indent=2) + "\n")


def read_json(path: Path, version: int) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read {path}: {error}") from error
    check_format(content, version, path)
    return {key: value for key, value in content.items() if key != "format"}


def check_format(content: Any, version: int, path: Path) -> None:
    found = content.get("format") if isinstance(content, dict) else None
    if not isinstance(found, int):
        raise UserError(f"{path} has no format version, so orchestrator did not write it.")
    if found > version:
        raise NewerFormat(
            f"{path} has format {found}, and this release reads up to {version}. "
            "Upgrade orchestrator."
        )
