"""List the plugins, their configs, and which algorithm runs on which backend and action space.

python -m orchestrator plugins
"""

from collections.abc import Sequence

from orchestrator.cli.options import Options, read_options
from orchestrator.config import plugins
from orchestrator.support.installed import CORE
from orchestrator.support.terminal import print_table
from orchestrator.training.preflight import support


def main(words: Sequence[str]) -> int:
    read_options(Options, words)
    rows = []
    for plugin in [CORE, *(name for name, _ in plugins.manager().list_name_plugin())]:
        brought = [
            f"{group}={'|'.join(own)}"
            for group, names in plugins.catalogue().items()
            if (own := [name for name, owner in names.items() if owner == plugin])
        ]
        rows += [[plugin if not line else "", text] for line, text in enumerate(brought or ["-"])]
    print_table(["plugin", "configs"], rows)
    backends = support()
    print()
    print_table(
        ["algo", *(f"backend={name}" for name in backends)],
        (
            [algo, *(", ".join(cls.algorithms.get(algo, "-")) for cls in backends.values())]
            for algo in plugins.catalogue()["algo"]
        ),
    )
    return 0
