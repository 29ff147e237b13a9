"""The command line: a leading bare word picks the verb, and errors become exit codes."""

import functools
import importlib
import inspect
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from orchestrator import plugins
from orchestrator.confidential import concealed
from orchestrator.errors import RunError, UserError, unknown
from orchestrator.failures import explained
from orchestrator.hooks import Verb
from orchestrator.logs import log_to_screen
from orchestrator.machine import tune_process

BUILT_IN = {
    "train": "train, test and track a run, or with -m a sweep (the default)",
    "resume": "go on with a run or a sweep",
    "evaluate": "score a run's policy on test cases or your own",
    "compare": "compare groups of runs, with intervals over seeds",
    "rollout": "collect trajectories as NPZ, a Minari dataset or video",
    "export": "write a run's policy as ONNX",
    "check": "try an env and name its faults",
    "runs": "list the runs",
    "plugins": "list what is installed and what runs where",
    "ui": "open the MLflow UI on loopback",
    "completion": "set up the Tab key in bash, zsh or fish",
}
_OVERVIEW = """\
Run reinforcement-learning experiments against simulators.

python -m orchestrator env=opamp algo=ppo
python -m orchestrator -m env=cartpole backend=sb3,rllib seed=0,1,2
python -m orchestrator evaluate run=latest

Verbs, each with its own --help:"""


def main(words: Sequence[str] | None = None) -> int:
    log_to_screen()
    tune_process()
    if isinstance(sys.stdout, io.TextIOWrapper):  # the locale may lack a letter of the user's
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with explained(exits=False):  # a plugin's verb may end with sys.exit, as argparse does
            return _dispatch(list(sys.argv[1:] if words is None else words))
    except (UserError, RunError) as error:
        print(f"error: {concealed(str(error))}", file=sys.stderr)
        return 2 if isinstance(error, UserError) else 1
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 1
    except BrokenPipeError:  # as in `runs | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1


@functools.cache
def _plugin_verbs() -> dict[str, Verb]:
    verbs, owners = {}, dict.fromkeys(BUILT_IN, plugins.CORE)
    for hook in plugins.manager().hook.orchestrator_verbs.get_hookimpls():
        for verb in hook.function():  # type: ignore[attr-defined]
            if owners.setdefault(verb.name, hook.plugin_name) != hook.plugin_name:
                raise plugins.clash(f"the verb '{verb.name}'", owners[verb.name], hook.plugin_name)
            verbs[verb.name] = verb
    return verbs


def verbs() -> dict[str, str]:
    """Each verb's summary."""
    return BUILT_IN | {name: verb.summary for name, verb in _plugin_verbs().items()}


def help_text(name: str) -> str:
    if name in BUILT_IN:
        return str(importlib.import_module(f"orchestrator.verbs.{name}").__doc__).strip()
    verb = _plugin_verbs()[name]
    return inspect.getdoc(verb.main) or verb.summary


def _dispatch(words: list[str]) -> int:
    plugins.catalogue()  # refuses two plugins that claim one name
    # `python -m` adds it, and the console script does not. By now no plugin can come from there.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    if words[:1] in (["-sc"], ["--shell-completion"]):  # as Hydra spells it
        words = ["completion", *(word.removeprefix("install=") for word in words[1:])]
    is_named = bool(words) and "=" not in words[0] and words[0][:1] not in "-~"
    name = words.pop(0) if is_named else "train"
    if name not in verbs():
        raise unknown("verb", name, verbs())
    if not {"-h", "--help"} & set(words):
        if name not in BUILT_IN:
            return _plugin_verbs()[name].main(words)
        with explained():
            return int(importlib.import_module(f"orchestrator.verbs.{name}").main(words))
    if is_named:
        print(help_text(name))
    else:
        print(_OVERVIEW)
        for verb, summary in verbs().items():
            print(f"  {verb:12}{summary}")
    return 0
