"""The command line: a leading bare word picks the verb, and errors become exit codes."""

import importlib
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from orchestrator.cli.commands import BUILT_IN, help_text, plugin_verbs, verbs
from orchestrator.config import plugins
from orchestrator.support.confidential import concealed
from orchestrator.support.errors import RunError, UserError, unknown
from orchestrator.support.failures import explained
from orchestrator.support.logs import log_to_screen
from orchestrator.support.machine import tune_process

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


def _dispatch(words: list[str]) -> int:
    plugins.catalogue()  # refuses two plugins that claim one name
    # Let configs name modules in the working folder. Plugins have been loaded without it.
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
            return plugin_verbs()[name].main(words)
        with explained():
            return int(importlib.import_module(f"orchestrator.cli.verbs.{name}").main(words))
    if is_named:
        print(help_text(name))
    else:
        print(_OVERVIEW)
        for verb, summary in verbs().items():
            print(f"  {verb:12}{summary}")
    return 0
