"""The verbs that the core and the plugins bring. A built-in one is a module in `verbs/`."""

import functools
import importlib
import inspect

from orchestrator.config import plugins
from orchestrator.roles.hooks import Verb
from orchestrator.support.installed import CORE

BUILT_IN = {
    "train": "train, test and track a run, or with -m a sweep (the default)",
    "resume": "go on with a run or a sweep",
    "evaluate": "score a run's policy on test cases or your own",
    "compare": "compare groups of runs, with intervals over seeds",
    "rollout": "collect trajectories as NPZ, a Minari dataset or video",
    "export": "write a run's policy as ONNX, or as a model of SB3",
    "check": "try an env and name its faults",
    "runs": "list the runs",
    "delete": "remove a run or a sweep, also from MLflow",
    "plugins": "list what is installed and what runs where",
    "ui": "open the MLflow UI on loopback",
    "completion": "set up the Tab key in bash, zsh or fish",
}


@functools.cache
def plugin_verbs() -> dict[str, Verb]:
    verbs, owners = {}, dict.fromkeys(BUILT_IN, CORE)
    for hook in plugins.manager().hook.orchestrator_verbs.get_hookimpls():
        for verb in hook.function():  # type: ignore[attr-defined]
            if owners.setdefault(verb.name, hook.plugin_name) != hook.plugin_name:
                raise plugins.clash(f"the verb '{verb.name}'", owners[verb.name], hook.plugin_name)
            verbs[verb.name] = verb
    return verbs


def verbs() -> dict[str, str]:
    """Each verb's summary."""
    return BUILT_IN | {name: verb.summary for name, verb in plugin_verbs().items()}


def help_text(name: str) -> str:
    if name in BUILT_IN:
        return str(importlib.import_module(f"orchestrator.cli.verbs.{name}").__doc__).strip()
    verb = plugin_verbs()[name]
    return inspect.getdoc(verb.main) or verb.summary
