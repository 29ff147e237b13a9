"""The `hydra.*` settings: which of them work here, and what to write in place of the others."""

import re
from collections.abc import Iterator
from typing import Any

from orchestrator.config import session
from orchestrator.support.errors import UserError, unknown
from orchestrator.support.typed import Tree, as_override, leaves

_SWEEPING = ("launcher", "sweeper")
_FOLDER = "A run goes to <output_dir>/runs/<name>: set output_dir=DIR and name=NAME"
_INSTEAD = {
    r"run\.|output_subdir": f"{_FOLDER}.",
    r"sweep\.": "A sweep goes to <output_dir>/sweeps/<sweep>: set output_dir=DIR and sweep=NAME.",
    r"job\.chdir": "A run stays in the folder that it was started from. Leave it out.",
    r"job\.env_set": "Set it before the command, as in NAME=VALUE python -m orchestrator.",
    r"verbose|\w+_logging": "A run logs to the screen and to its log.txt. Leave it out.",
    r"sweeper\.direction": "A search maximises the score. For a cost, set env.minimize=true.",
    r"sweeper\.n_jobs": "Set hydra.launcher.n_jobs instead.",
}
_WORKING = re.compile(
    r"(mode|searchpath|callbacks|launcher|sweeper|runtime|overrides"
    r"|job\.(name|config|config_name|override_dirname|num|id))(\.|$)"
)
_AS_IT_IS = [("job.chdir", False), ("output_subdir", None)]
"""Values that ask for what happens anyway."""


def is_for_sweeps(word: str) -> bool:
    """Whether it chooses or sets the launcher or the sweeper."""
    return bool(re.match(r"[+~]*hydra[./](launcher|sweeper)\b(?!\.params)", word))


def _changes(node: Tree) -> Iterator[tuple[str, Any]]:
    usual = dict(leaves(session.composed(_other_plugins(node))["hydra"]))
    return ((key, x) for key, x in leaves(node) if key not in usual or usual[key] != x)


def _other_plugins(node: Tree) -> list[str]:
    ours, theirs = (x["runtime"]["choices"] for x in (session.composed([])["hydra"], node))
    groups = [f"hydra/{kind}" for kind in _SWEEPING]
    return [f"{key}={theirs[key]}" for key in groups if theirs.get(key) not in (None, ours[key])]


def check_node(node: Tree) -> None:
    for key, value in _changes(node):
        if (key, value) not in _AS_IT_IS:
            check_key(key, value)
    if node["mode"] not in (None, "RUN", "MULTIRUN"):
        raise unknown("hydra.mode", str(node["mode"]), ["RUN", "MULTIRUN"])


def check_key(key: str, value: Any) -> None:
    advice = next((text for pattern, text in _INSTEAD.items() if re.match(pattern, key)), None)
    if advice or not _WORKING.match(key):
        advice = advice or "Those that work are mode, searchpath, callbacks, launcher and sweeper."
        raise UserError(f"hydra.{key}={as_override(value)} would do nothing here. {advice}")


def check_interpolations(tree: Tree) -> None:
    for found in re.findall(
        r"\$\{hydra[:.]\s*(runtime\.output_dir|run\.\w+|sweep\.\w+)", repr(tree)
    ):
        raise UserError(
            f"${{hydra:{found}}} has no value yet, since a run's folder is made once its config "
            f"has been checked. {_FOLDER}, and write ${{output_dir}}/runs/${{name}}."
        )


def sweep_words(node: Tree) -> list[str]:
    """What the config files say of a sweep, as it would be typed."""
    settings = [
        f"hydra.{key}={as_override(value)}"
        for key, value in _changes(node)
        if is_for_sweeps(f"hydra.{key}")
    ]
    return [*_other_plugins(node), *settings, *swept_words(node)]


def swept_words(node: Tree) -> list[str]:
    params = node["sweeper"].get("params") or {}
    if not isinstance(params, dict):
        raise UserError("hydra.sweeper.params is a mapping, with a line such as `seed: 0,1,2`.")
    return [f"{key}={x if isinstance(x, str) else as_override(x)}" for key, x in leaves(params)]
