"""The `key=value` words: Hydra parses them, and OmegaConf applies those that set a value."""

import functools
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from omegaconf import DictConfig, ListConfig, OmegaConf

from orchestrator.config.session import as_mistakes, as_plain
from orchestrator.roles.backend import Config
from orchestrator.support.errors import UserError
from orchestrator.support.typed import Tree, with_defaults


@functools.lru_cache(1024)  # A sweep composes the same words for each job.
def parse(word: str) -> Override:
    """One override. Text that Hydra's grammar has no room for, such as accents, stays text."""
    key, equals, text = word.partition("=")
    if not equals and not word.startswith("~"):
        raise UserError(f"'{word}' is not a setting. Write key=value, or see --help.")
    for letter in (letter for letter in key if not letter.isascii()):
        raise UserError(
            f"Cannot read '{word}': a key is written in ASCII, and this one has '{letter}' "
            f"({unicodedata.name(letter, 'no known character')}). Type it again without that."
        )
    escaped = re.sub(r"(\\*)('|$)", lambda m: m[1] * 2 + (m[2] and "\\'"), text)
    quoted = f"{key}='{escaped}'"
    parser = OverridesParser.create()
    try:
        # A run's id may read as a number (1234e5), and a note as a sweep.
        is_id = key.endswith(".init_from") and not re.search("[,'\"]", text) and text != "null"
        is_note = key.lstrip("+") == "note" and not re.fullmatch("null|'.*'|\".*\"", text, re.S)
        return parser.parse_overrides([quoted if is_id or is_note else word])[0]
    except HydraException as error:
        if not re.match(r"[\[{'\"]|\w+\(", text) and re.match(r"\+*[A-Za-z_]", key):
            with suppress(HydraException):
                return parser.parse_overrides([quoted])[0]
        raise UserError(f"Cannot read '{word}': {str(error).splitlines()[0]}") from error


def applied(tree: Tree, overrides: Sequence[Override]) -> Tree:
    """A copy with the overrides in it. No key needs a `+`, since the schemas check them later."""
    with as_mistakes():
        config = OmegaConf.create(tree)
    for override in overrides:
        with as_mistakes(f"'{override.input_line}': "):
            key, value = override.key_or_group, override.value()
            parent, last = _place(config, key)
            if not override.is_delete():
                both_map = isinstance(value, dict) and isinstance(_held(config, key), DictConfig)
                OmegaConf.update(config, key, value, merge=both_map)
            elif isinstance(parent, ListConfig) or last in as_plain(parent or DictConfig({})):
                del parent[last]
            else:
                raise UserError(f"'{override.input_line}': no config file sets this key.")
    return as_plain(config)


def _held(config: DictConfig, key: str) -> Any:
    return OmegaConf.select(config, key, throw_on_resolution_failure=False)


def _place(config: DictConfig, key: str) -> tuple[Any, str | int]:
    """The container that the key leads to, if it exists, and the key's last part in it."""
    parts = key.split(".")
    parent: Any = config
    for depth, part in enumerate(parts[1:], 1):
        path = ".".join(parts[:depth])
        if (parent := _held(config, path)) is None and part.isdecimal():
            # A list that no file sets is a default of the schema.
            parent = _held(OmegaConf.create(with_defaults(Config, as_plain(config))), path)
            OmegaConf.update(config, path, parent)
            parent = _held(config, path)
        if isinstance(parent, ListConfig):
            if not (part.isdecimal() and int(part) < len(parent)):
                raise UserError(
                    f"'{path}' is a list of {len(parent)}, counted from 0, and has no item "
                    f"'{part}'. To change its length, give the whole list as [a,b]."
                )
        elif parent is not None and not isinstance(parent, DictConfig):
            raise UserError(f"'{path}' holds one value and has no key '{part}'.")
    return parent, int(parts[-1]) if isinstance(parent, ListConfig) else parts[-1]
