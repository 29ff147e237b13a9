"""What the last word of a command line could become, for a shell's Tab key."""

import contextlib
import re
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

from orchestrator.cli import commands
from orchestrator.config import compose, plugins
from orchestrator.support.terminal import DEFAULT_OUTPUT_DIR
from orchestrator.support.typed import leaves


def suggestions(line: str) -> list[str]:
    """Whole words. One that ends in `=` or `.` is not finished."""
    try:
        *words, last = shlex.split(f"{line}\0")[1:] or ["\0"]
    except ValueError:  # inside a quotation
        return []
    last, verbs = last.removesuffix("\0"), commands.verbs()
    verb = words[0] if words and words[0] in verbs else "train"
    key, equals, _ = last.partition("=")
    if equals:
        found = [f"{key}={value}" for value in _values(key, words)]
    else:
        found = [*(() if words else verbs), *_keys(verb, words, last), "--help"]
    # A section is offered once, and its keys only when it has been entered.
    cut = (re.match(rf"{re.escape(last)}([^.=]*\.|.*)", word) for word in found)
    return sorted({match.string if equals else match[0] for match in cut if match})


def _keys(verb: str, words: Sequence[str], last: str) -> list[str]:
    """A verb's own keys are those that its help names."""
    named = re.findall(r"(?<![\w./-])([a-z_]+(?:\.KEY)?)=", commands.help_text(verb))
    keys = [name.removesuffix("KEY") if "." in name else f"{name}=" for name in named]
    if verb in ("train", "check") or any(last.startswith(k) for k in keys if k.endswith(".")):
        choices = [word for word in words if word.partition("=")[0] in plugins.GROUPS]
        keys += [f"{key}=" for key, _ in leaves(compose.outline(choices)) if "_target_" not in key]
    return keys


def _values(key: str, words: Sequence[str]) -> Iterable[str]:
    if key in plugins.catalogue():
        return plugins.catalogue()[key]
    if key == "checkpoint":
        return "best", "last"
    given = dict(word.partition("=")[::2] for word in words)
    kind = {"run": "runs", "init_from": "runs", "sweep": "sweeps"}.get(key.rpartition(".")[2])
    folder = Path(given.get("output_dir", DEFAULT_OUTPUT_DIR)).expanduser()
    with contextlib.suppress(OSError):
        if kind:
            return "latest", *(path.name for path in (folder / kind).glob("[!.]*"))
    return ()
