"""From swept overrides to checked configs."""

import itertools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from hydra.core.override_parser.types import Glob, Override

from orchestrator.config.session import options
from orchestrator.config.stored import as_tree
from orchestrator.support.errors import UserError
from orchestrator.support.typed import Tree
from orchestrator.sweeps.settings import MAX_JOBS, too_many
from orchestrator.training.preflight import new_config, preflight


def values_of(override: Override) -> list[str]:
    """The values of a list, a range or a glob, as they would be typed."""
    if isinstance(glob := override.value(), Glob):
        values = glob.filter(options(override.key_or_group))
    else:
        values = list(itertools.islice(override.sweep_string_iterator(), MAX_JOBS + 1))
    if len(values) > MAX_JOBS:
        raise too_many(None)
    if not values:
        raise UserError(f"'{override.input_line}' gives no value to sweep.")
    return list(dict.fromkeys(values))


def key_of(override: Override) -> str:
    """The override's key, with any `@package` and without a leading `+` or `~`."""
    return override.get_key_element().lstrip("+~")


def combinations(swept: Sequence[Override]) -> list[dict[str, str]]:
    axes = {key_of(override): values_of(override) for override in swept}
    if (count := math.prod(map(len, axes.values()))) > MAX_JOBS:
        raise too_many(count)
    return [dict(zip(axes, row, strict=True)) for row in itertools.product(*axes.values())]


def title(values: Mapping[str, str]) -> str:
    return " ".join(f"{key}={value}" for key, value in values.items())


class Checker:
    """Makes each job's config and tries it, once for all the seeds of a config."""

    def __init__(
        self, overrides: Sequence[Override], stored: Tree | None, output_dir: Path, is_local: bool
    ) -> None:
        self._is_local = is_local
        self._overrides, self._stored, self._output_dir = overrides, stored, output_dir
        self._tried: dict[str, Tree] = {}

    def words(self, values: Mapping[str, str]) -> list[str]:
        """A job's overrides. Its own values come last, so that no other word undoes them."""
        fixed = [str(x.input_line) for x in self._overrides if not x.is_sweep_override()]
        typed = {key_of(override): override.get_key_element() for override in self._overrides}
        return [*fixed, *(f"{typed[key]}={value}" for key, value in values.items())]

    def config(self, values: Mapping[str, str], number: int = 0) -> Tree:
        try:
            config = new_config(self.words(values), self._stored, self._output_dir, number)
            key = repr(as_tree(config) | {"seed": None})
            if key not in self._tried:
                preflight(config, self._output_dir, self._is_local)
                self._tried[key] = as_tree(config)
        except UserError as error:
            raise UserError(f"In the job {title(values)}: {error}" if values else error) from error
        return self._tried[key] | {"seed": config.seed}
