"""A small run of each kind, as the first release stored it. Never make the archive anew.

It holds `outputs/runs/NAME` after 63 steps, and `continued/NAME.npz`: the policy that the same
release had after resuming that run to 147 steps. `swept/` has a search and a stopped grid.
"""

import pickle
import pickletools
import re
import tarfile
import zipfile
from argparse import Namespace
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from harness import WALK, checkpoints, result

from orchestrator import Task
from orchestrator.config.compose import compose_config
from orchestrator.config.stored import as_tree, from_tree, read_config, with_later_keys
from orchestrator.envs.training import TrainingEnv
from orchestrator.runs.journal import read_points
from orchestrator.support.pickling import dumps, loads
from orchestrator.support.typed import leaves

ARCHIVE = Path(__file__).with_name("stored") / "every-kind.tar.xz"
with tarfile.open(ARCHIVE) as listing:
    NAMES = [Path(name).stem for name in listing.getnames() if name.startswith("continued/")]
# That release replayed values as they were normalised when seen, which has since been corrected.
CORRECTED = ("sac_sb3", "sac_rllib")


@pytest.fixture(autouse=True)
def unpacked(tmp_path):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")


def test_the_archive_has_every_kind():
    assert len(NAMES) == 22


@pytest.mark.parametrize("name", NAMES)
def test_a_run_scores_the_same_and_goes_on_as_it_would_have(cli, untracked, tmp_path, name):
    run = tmp_path / "outputs/runs" / name
    set_name, wanted = next(iter(result(run)["test"].items()))
    cli("evaluate", f"run={name}", f"set={set_name}", "allow_code=true")
    scores = {k.rpartition("/")[2]: x for k, x in read_points(run)[0][-1]["metrics"].items()}
    assert {key: scores[key] for key in wanted} == pytest.approx(wanted, rel=1e-3)

    # The first resume reads the old format and stops after one rollout. The second reads today's.
    for seconds in ("1e-9", "null"):
        words = "train.steps=147", f"train.time_limit={seconds}", "train.test=false"
        said = cli("resume", f"run={name}", *words).stderr
        assert ("warning" in said) == (name == "ring_sumo"), said
    is_plain = re.match("sac|dqn|td3|ppo|appo|workers|group|opamp_wrapped", name)
    assert_names_are_stable(checkpoints(run)[-1], is_plain)
    ours = np.load(checkpoints(run)[-1] / "policy.npz")
    theirs = np.load(tmp_path / f"continued/{name}.npz")
    assert list(ours) == list(theirs)
    for key in theirs if name not in (*CORRECTED, "ring_sumo") else ():
        np.testing.assert_allclose(ours[key], theirs[key], rtol=1e-3, atol=1e-4, err_msg=key)


def test_keys_of_later_releases_set_no_stored_run_apart(tmp_path):
    """`compare` groups runs by their keys, so one that is missing would split a group."""
    for name in NAMES:
        stored = read_config(tmp_path / "outputs/runs" / name / "config.yaml")
        today = {key for key, value in leaves(as_tree(from_tree(stored))) if value is not None}
        assert today <= dict(leaves(with_later_keys(stored))).keys(), name


def test_a_search_and_a_grid_go_on(cli, tmp_path):
    swept = tmp_path / "swept"
    cli("resume", "sweep=search", "hydra.sweeper.n_trials=3", f"output_dir={swept}")
    assert result(swept / "runs/search-2-seed-0")["status"] == "finished"
    cli(f"config={swept}/sweeps/search/best.yaml", "--cfg", "job")
    cli("resume", "sweep=grid", f"output_dir={swept}")
    _, *rows = (swept / "sweeps/grid/compare.csv").read_text().splitlines()
    assert len(rows) == 1, "The stored run and the new one differ only in their seeds."


def names_in(content):
    """The texts in a pickle, and in the pickles that it holds as bytes."""
    for _, value, _ in pickletools.genops(content.removeprefix(b"format 2\n")):
        if isinstance(value, str):
            yield value
        elif isinstance(value, bytes) and value.startswith(b"format 2\n"):
            yield from names_in(value)


def assert_names_are_stable(checkpoint, wraps_plain_envs):
    names = set()
    for path in (checkpoint / "trainer").rglob("*.*"):
        if path.suffix == ".pt":
            with zipfile.ZipFile(path) as archive:
                own = set(names_in(archive.read("archive/data.pkl")))
        else:
            own = set(names_in(path.read_bytes()))
            # Gymnasium's envs and wrappers are pickled whole, with their own private attributes.
            private = {x for x in own if re.match("_[a-z]", x)} - {"_reconstruct", "_frombuffer"}
            assert wraps_plain_envs or not private, path
        names |= own
    names |= set(re.findall(r"_target_: (.*)", (checkpoint / "config.yaml").read_text()))
    ours = {name for name in names if re.match(r"orchestrator\w*\.", name)}
    assert ours and all(re.fullmatch(r"\w+\.[A-Z]\w*", name) for name in ours), ours


@pytest.mark.parametrize(
    ("name", "is_converted"), [("task.Task", True), ("groups.parallel.SceneEnv", False)]
)
def test_a_users_env_that_holds_an_object_of_ours(name, is_converted):
    """One that cannot be brought back to life costs the running episodes, and not the run."""
    with closing(TrainingEnv(compose_config([*WALK, "env.num_envs=1"]))) as env:
        env.reset()
        own, _ = loads(env.snapshot())
        state = env._env.get_state()
        state["envs"][0].held = Namespace()
        module, _, cls = f"orchestrator.{name}".rpartition(".")
        marker = b"argparse\nNamespace\n"
        episodes = pickle.dumps(state, 2).replace(marker, f"{module}\n{cls}\n".encode())
        assert env.restore(dumps((own, episodes))) == is_converted
        assert isinstance(getattr(env._env.envs[0], "held", None), Task) == is_converted
        env.reset()
