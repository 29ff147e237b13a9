"""From command-line words to a checked config.

Hydra composes the files, and OmegaConf applies the values. The result is checked against the
dataclasses that the files name, so plugins register no schemas, and only the chosen ones load.
"""

import copy
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass

from hydra._internal.config_loader_impl import get_overrides_dirname
from hydra.core.override_parser.types import Override

from orchestrator.config import plugins, session
from orchestrator.config.hydra_node import check_interpolations, check_node
from orchestrator.config.identity import other_env, warn_of_other_env
from orchestrator.config.overrides import applied, parse
from orchestrator.config.primary import is_primary
from orchestrator.config.references import environment_variables, resolved
from orchestrator.roles.backend import Config
from orchestrator.support.errors import UserError, unknown, warn_once
from orchestrator.support.typed import Tree, build_settings, setting_types, with_defaults

log = logging.getLogger(__name__)
PLACE_KEYS = ("name", "sweep", "output_dir")
"""The keys that say where a run is stored. A config file may set them too."""
Picks = dict[str, str]
"""The word that Hydra gets for each config group, and for `hydra.searchpath`."""


@dataclass(frozen=True)
class Written:
    """A config as it is written: unchecked, and with its interpolations."""

    tree: Tree
    hydra: Tree
    picks: Sequence[str]

    def resolve(self, keys: Sequence[str] | None = None) -> Tree:
        """The whole tree, or some of its keys."""
        wanted = {key: x for key, x in self.tree.items() if keys is None or key in keys}
        if not re.search(r"\$\{|'\?\?\?'", repr(wanted)):
            return wanted
        check_interpolations(wanted)
        return resolved(with_defaults(Config, self.tree), self.hydra, keys)

    def own_keys(self) -> list[str]:
        """Top-level keys of the user's own, which only interpolations and callbacks read."""
        groups = {
            re.split("[./]", x.rpartition("@")[2])[0] for x in self.hydra["runtime"]["choices"]
        }
        text, own = repr((self.tree, self.hydra["callbacks"])), []
        for key in (x for x in self.tree if x not in (*setting_types(Config), *PLACE_KEYS)):
            if re.search(rf"\$\{{([^{{}}]*[:,])?[ .]*{re.escape(str(key))}\b", text):
                own.append(key)
            elif key in groups:
                _warn_of_unread(key, self.tree[key])
                own.append(key)
        return own


def _warn_of_unread(group: str, values: object) -> None:
    if isinstance(values, dict) and (ours := sorted({*setting_types(Config), "hydra"} & {*values})):
        raise UserError(
            f"The file chosen from {group}/ sets {group}.{ours[0]}, which nothing reads. To set "
            f"{ours[0]} itself, begin the file with the line: # @package _global_"
        )
    warn_once(log, f"Nothing refers to ${{{group}...}}, so that group changes nothing in the run.")


def compose_config(words: Sequence[str], stored: Tree | None = None, job: int = 0) -> Config:
    """The config that these words describe, from the defaults or from a config that was read.

    `job` is its number in a sweep.
    """
    if stored is not None and not is_primary(stored):
        tree = _amended(stored, words)
        has_references = environment_variables(tree) or "${" in "".join(words)
        return _checked(resolved(tree) if has_references else tree, [])
    config = written(words, stored, job)
    return _checked(config.resolve(), config.own_keys())


def _checked(tree: Tree, own_keys: Sequence[str]) -> Config:
    return build_settings(Config, {k: tree[k] for k in tree if k not in (*own_keys, *PLACE_KEYS)})


def outline(words: Sequence[str]) -> Tree:
    """Every key that these words lead to, with its value unchecked."""
    tree = with_defaults(Config, written(words).tree)
    return {key: value for key, value in tree.items() if key != "choices"}


def written(
    words: Sequence[str], start: Tree | None = None, job: int = 0, is_sweep: bool = False
) -> Written:
    if start is not None and not is_primary(start):
        of_hydra = written([word for word in words if parse(word).is_hydra_override()])
        return Written(_amended(start, words), of_hydra.hydra, of_hydra.picks)
    # Only the user's own configs can have a mandatory group.
    is_sweep = is_sweep and bool(start or session.user_dirs)
    picks, values = _sort(words, start)
    tree, node = _picked(picks, values, start, is_sweep)
    fitted, name = _with_preset(picks, tree, node)
    if fitted != picks:
        tree, node = _picked(fitted, values, start, is_sweep)
    if name:
        tree["choices"]["env"] = name
    task = [x for x in map(parse, words) if not x.is_hydra_override()]
    naming = node["job"]["config"]["override_dirname"]
    node["job"] |= {"num": job, "id": str(job)}
    node["job"]["override_dirname"] = get_overrides_dirname(task, **naming)
    node["overrides"]["task"] = [str(x.input_line) for x in task]
    check_node(node)
    return Written(tree, node, list(fitted.values()))


def _with_preset(picks: Picks, tree: Tree, node: Tree) -> tuple[Picks, str | None]:
    """The picks with the preset that fits the env, and the env's name if a value changed it."""
    chosen = node["runtime"]["choices"]
    env, algo, preset = (chosen.get(group) for group in ("env", "algo", "preset"))
    searchpath = [f"hydra.searchpath={node['searchpath']}"] * bool(node["searchpath"])
    presets = session.options("preset", None, searchpath)
    is_named = "preset" in picks or preset != f"{env}_{algo}"
    # Hydra would skip an unknown preset in silence, as that group is optional.
    if is_named and isinstance(preset, str) and preset not in presets:
        raise unknown("preset", preset, presets)
    # A preset that was asked for by name may set the env's id too.
    plain = [f"{group}={chosen[group]}" for group in ("env", "algo") if chosen.get(group)]
    plain += ["~preset"] * is_named + searchpath
    name = other_env(session.composed(plain), tree, _installed_env)
    if name and "env" in picks:
        warn_of_other_env(env, name)
    # A preset for the env's id, as in `Pendulum-v1_sac`, comes before that for its name.
    own_id = tree["env"].get("id") if isinstance(tree.get("env"), dict) else None
    fitting = [f"preset={x}_{algo}" for x in (own_id, name) if f"{x}_{algo}" in presets]
    if (name or fitting) and not is_named:
        picks = picks | {"preset": [*fitting, "~preset"][0]}
    elif "preset" in picks and f"{preset}_{algo}" in presets:  # as `resco_ppo` for `resco`
        picks = picks | {"preset": f"preset={preset}_{algo}"}
    return picks, name


def _sort(words: Sequence[str], primary: Tree | None) -> tuple[Picks, list[Override]]:
    """The choices among config groups, and the overrides of values."""
    overrides, picks, values = [*map(parse, words)], {}, []
    searchpath = [str(x.input_line) for x in overrides if x.key_or_group == "hydra.searchpath"]
    for override in overrides:
        key, word = override.key_or_group, str(override.input_line)
        if override.is_sweep_override():
            raise UserError(
                f"'{word}' gives several values. Add -m to sweep them, or write a list as [a,b]."
            )
        value, may_pick = override.value(), "." not in key and key not in ("seed", "hydra")
        known = session.options(key, primary, searchpath) if may_pick else []
        if key == "hydra.searchpath":
            picks[key] = word
        elif not known or isinstance(value, dict):
            _check_is_no_group(override)
            values.append(override)
        elif override.is_delete() or (value in (None, "none") and key in ("simulator", "preset")):
            picks[key] = word if override.package else f"~{key}"
        elif not isinstance(value, list) and str(value) not in known and "/" not in str(value):
            raise unknown(key, str(value), known)
        else:
            is_ours = key in plugins.GROUPS and not override.package
            picks[override.get_key_element().lstrip("+")] = word.lstrip("+") if is_ours else word
    order = sorted(picks, key=lambda key: (key != "env", key != "algo"))  # for Hydra's cache
    return {key: picks[key] for key in order}, values


def _check_is_no_group(override: Override) -> None:
    key = override.key_or_group
    if override.package or "/" in key or key == "experiment":
        raise UserError(
            f"'{override.input_line}': there is no config group '{key}'. Name the folder that "
            f"holds {key}/ with --config-dir."
        )


def _picked(
    picks: Picks, values: Sequence[Override], primary: Tree | None, is_sweep: bool
) -> tuple[Tree, Tree]:
    """The job's config, and Hydra's own."""
    tree = dict(session.composed(list(picks.values()), primary, is_sweep))
    node, of_hydra = copy.deepcopy(tree.pop("hydra")), [x for x in values if x.is_hydra_override()]
    if of_hydra:
        node = applied({"hydra": node}, of_hydra)["hydra"]
    chosen = node["runtime"]["choices"]
    tree["choices"] = {group: chosen[group] for group in plugins.GROUPS[:4] if chosen.get(group)}
    return applied(tree, [x for x in values if not x.is_hydra_override()]), node


def _installed_env(name: str) -> Tree:
    return session.composed([f"env={name}", "~preset"])


def _amended(stored: Tree, words: Sequence[str]) -> Tree:
    """A stored config with other values, or on another simulator or backend."""
    picks, values = _sort([x for x in words if not parse(x).is_hydra_override()], None)
    tree = copy.deepcopy(stored)
    for group, word in picks.items():
        name = word.partition("=")[2]
        if group not in ("simulator", "backend") or not name:
            raise UserError(f"{word}: a stored config keeps its {group}. Start a new run.")
        if name != tree.setdefault("choices", {}).get(group):
            tree[group], tree["choices"][group] = component(group, name), name
    tree = applied(tree, values) if values else tree
    if renamed := other_env(stored, tree, _installed_env):
        tree.setdefault("choices", {})["env"] = renamed
    return tree


def component(group: str, name: str) -> Tree:
    """What one file of the `simulator`, `backend` or `algo` group says."""
    return copy.deepcopy(session.group_file(group, name))
