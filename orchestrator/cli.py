"""The command line: a leading bare word picks the verb, and errors become exit codes."""

import importlib
import inspect
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from orchestrator import plugins
from orchestrator.errors import RunError, UserError, unknown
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
}


def main(words: Sequence[str] | None = None) -> int:
    log_to_screen()
    tune_process()
    if str(Path.cwd()) not in sys.path:  # `python -m` adds it, and the console script does not
        sys.path.append(str(Path.cwd()))
    try:
        return _dispatch(list(sys.argv[1:] if words is None else words))
    except (UserError, RunError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, UserError) else 1
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 1
    except BrokenPipeError:  # as in `runs | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1


def _plugin_verbs() -> dict[str, Verb]:
    verbs, owners = {}, dict.fromkeys(BUILT_IN, plugins.CORE)
    for hook in plugins.manager().hook.orchestrator_verbs.get_hookimpls():
        for verb in hook.function():  # type: ignore[attr-defined]
            if owners.setdefault(verb.name, hook.plugin_name) != hook.plugin_name:
                raise plugins.clash(f"the verb '{verb.name}'", owners[verb.name], hook.plugin_name)
            verbs[verb.name] = verb
    return verbs


def _dispatch(words: list[str]) -> int:
    plugins.catalogue()  # refuses two plugins that claim one name
    extra = _plugin_verbs()
    is_named = bool(words) and "=" not in words[0] and words[0][:1] not in "-~"
    name = words.pop(0) if is_named else "train"
    wants_help = bool({"-h", "--help"} & set(words))
    if name in extra:
        run, text = extra[name].main, inspect.getdoc(extra[name].main) or extra[name].summary
    elif name in BUILT_IN:
        module = importlib.import_module(f"orchestrator.verbs.{name}")
        run, text = module.main, str(module.__doc__).strip()
    else:
        raise unknown("verb", name, [*BUILT_IN, *extra])
    if not wants_help:
        return run(words)
    print(text)
    if not is_named:
        print("\nVerbs, each with its own --help:")
        for verb, summary in (BUILT_IN | {k: v.summary for k, v in extra.items()}).items():
            print(f"  {verb:10}{summary}")
    return 0
