"""Reads the YAML files that users write, and words their mistakes."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import pydantic
import yaml

from orchestrator import UserError
from orchestrator.toolkit.support import closest, unknown
from orchestrator_circuits.spice.text_files import read_text

FORMAT = 1
MAX_BYTES = 100_000
MAX_DEPTH = 20
MAX_VALUES = 20_000


def read_yaml(path: Path) -> dict[str, Any]:
    """Mappings with lower-case keys, lists and text.

    YAML's own types are not used: they would read the node `no` as false and `010` as 8.
    """
    text = read_text(path, MAX_BYTES).rstrip("\x1a").replace("\xa0", " ").expandtabs(2)
    text = re.sub(r"(?m)^```.*", "", text)  # as when it was copied from a page
    try:
        depth = 0
        for event in yaml.parse(text, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise UserError(f"{path} may nest at most {MAX_DEPTH} deep.")
        root = yaml.compose(text, yaml.BaseLoader)
    except (yaml.YAMLError, ValueError) as error:
        said = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise UserError(f"{path} is not valid YAML: {said}") from None
    if not isinstance(root, yaml.MappingNode):
        raise UserError(f"{path} must hold 'key: value' lines. See docs/own_circuits.md.")
    content: dict[str, Any] = _plain(path, root, 0, count())
    if (found := content.pop("format", str(FORMAT))) != str(FORMAT):
        raise UserError(f"{path} has format {found}, and this version reads format {FORMAT}.")
    return content


def _plain(path: Path, node: yaml.Node, depth: int, seen: Iterator[int]) -> Any:
    place = f"{path}, line {node.start_mark.line + 1}"
    # Aliases can make a short file deep, endless or huge.
    if depth > MAX_DEPTH or next(seen) > MAX_VALUES:
        raise UserError(f"{place}: the limits are {MAX_VALUES:,} values, {MAX_DEPTH} deep.")
    if isinstance(node, yaml.ScalarNode):
        return None if node.value in ("", "~", "null") else node.value
    if isinstance(node, yaml.SequenceNode):
        return [_plain(path, item, depth + 1, seen) for item in node.value]
    own: dict[str, Any] = {}
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode) or key.value.lower() in own:
            raise UserError(f"{path}, line {key.start_mark.line + 1}: each key must be a new name.")
        own[key.value.lower()] = _plain(path, value, depth + 1, seen)
    merged = own.pop("<<") if isinstance(own.get("<<"), dict) else {}
    return merged | own


def check_keys(given: Any, known: tuple[str, ...]) -> dict[str, Any]:
    """A mapping without its empty keys. Raises ValueError if it has an unknown one."""
    if not isinstance(given, dict):
        raise ValueError(f"write it as {{key: value}}, with keys from: {', '.join(known)}")
    for key in given:
        if key not in known:
            match = closest(key, known)
            advice = f"Did you mean '{match}'?" if match else f"Choose from: {', '.join(known)}"
            raise ValueError(f"'{key[:80]}' is not a key here. {advice}")
    return {key: value for key, value in given.items() if value is not None}


def unknown_value(kind: str, value: str, known: Iterable[str]) -> ValueError:
    """For `explained`, which adds the place and the full stop."""
    return ValueError(str(unknown(kind, value, known)).rstrip("."))


@contextmanager
def explained(path: Path, *keys: str) -> Iterator[None]:
    """Turns a ValueError into a message that names the file and the key."""
    try:
        yield
    except ValueError as error:
        problem = str(error)
        if isinstance(error, pydantic.ValidationError):
            first = error.errors()[0]
            keys += tuple(str(key) for key in first["loc"] if key != "[key]")
            problem = first["msg"].removeprefix("Value error, ").replace("Input should", "it must")
            problem = "it is missing. Add it" if first["type"] == "missing" else problem
        place = f"{path}: {'.'.join(keys)}" if keys else f"{path}"
        raise UserError(f"{place}: {problem}{'' if problem.endswith('?') else '.'}") from None
