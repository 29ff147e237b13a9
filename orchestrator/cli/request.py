"""What the words of `train` ask for, from the command line or from Python."""

import logging
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.cli.hydra_flags import read_flags
from orchestrator.cli.options import Options, read_options
from orchestrator.config.compose import PLACE_KEYS, written
from orchestrator.config.hydra_node import is_for_sweeps, swept_words
from orchestrator.config.overrides import parse
from orchestrator.support.confidential import concealed
from orchestrator.support.errors import UserError
from orchestrator.support.typed import build_settings

log = logging.getLogger(__name__)


@dataclass
class TrainOptions(Options):
    name: str | None = None
    sweep: str | None = None
    config: Path | None = None


class Request:
    def __init__(self, words: Sequence[str]) -> None:
        self._typed = [word for word in words if not word.startswith(("name=", "sweep="))]
        self.flags, words = read_flags(words)
        words = [
            x.lstrip("+") if x.lstrip("+").partition("=")[0] in PLACE_KEYS else x for x in words
        ]
        given, self.words = read_options(TrainOptions, words, passes=lambda key: True)
        self.start = self.flags.start(given.config)
        # The options join the config, so that it may refer to them and they to it.
        typed = {word.partition("=")[0] for word in words}
        places = {key: str(getattr(given, key)) for key in PLACE_KEYS if key in typed}
        for key, text in places.items():
            # `read_options` made it absolute, which would break an interpolation.
            is_absolute = key == "output_dir" and "${" in text
            places[key] = text.removeprefix(f"{Path.cwd()}/") if is_absolute else text
        fixed = [x for x in self.words if not (is_for_sweeps(x) or parse(x).is_sweep_override())]
        place_words = [f"{key}={_quoted(text)}" for key, text in places.items()]
        self.master = written([*fixed, *place_words], self.start, is_sweep=True)
        """The config without the words that are swept."""
        if any(f"${{{key}}}" in repr(self.master.tree) for key in places):
            self.words += place_words
        found = {key: x for key, x in self.master.resolve(PLACE_KEYS).items() if x is not None}
        self.options = build_settings(TrainOptions, {key: str(x) for key, x in found.items()})
        self.is_sweep = self.flags.multirun or self.master.hydra["mode"] == "MULTIRUN"

    @property
    def command(self) -> str:
        """The words that repeat it, under another name."""
        return concealed(shlex.join(self._typed))

    def check_is_one_run(self) -> None:
        for word in filter(is_for_sweeps, self.words):
            raise UserError(f"'{word}' is for sweeps. Add -m.")
        if self.options.sweep:
            raise UserError(
                f"sweep={self.options.sweep} names a sweep. Add -m, or write name=NAME."
            )
        if swept := swept_words(self.master.hydra):
            log.warning(
                "This is one run, so hydra.sweeper.params (%s) is not used. To sweep it, add -m or "
                "hydra.mode=MULTIRUN.",
                " ".join(swept),
            )


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "\\'") + "'"
