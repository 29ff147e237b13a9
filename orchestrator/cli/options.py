"""A verb's own `key=value` words, apart from those that change a config."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from orchestrator.runs.trust import ALLOW
from orchestrator.support.errors import UserError
from orchestrator.support.terminal import DEFAULT_OUTPUT_DIR
from orchestrator.support.typed import build_settings, setting_types

T = TypeVar("T")


@dataclass
class Options:
    output_dir: Path = DEFAULT_OUTPUT_DIR


@dataclass
class PolicyOptions(Options):
    run: str = "latest"
    checkpoint: str = "best"


def changes_env(key: str) -> bool:
    return key in ("simulator", ALLOW) or key.startswith(("env.", "simulator."))


def read_options(
    schema: type[T], words: Sequence[str], passes: Callable[[str], bool] = lambda key: False
) -> tuple[T, list[str]]:
    """The options, and the words whose keys `passes` lets through to the config."""
    own, rest = {}, []
    for word in words:
        key, equals, text = word.partition("=")
        if key not in setting_types(schema) and passes(key.lstrip("+~")):
            rest.append(word)
        elif not equals:
            raise UserError(f"'{word}' is not a setting. Write key=value, or see --help.")
        elif not text:
            raise UserError(f"'{word}' has no value. Write one after the equals sign.")
        else:
            is_quoted = len(text) > 1 and text[0] == text[-1] in "'\""
            own[key] = text[1:-1] if is_quoted else text
    return build_settings(schema, own), rest
