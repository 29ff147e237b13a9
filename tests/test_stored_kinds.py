"""A small run of each kind, as the first release stored it. Never make the archive anew.

It holds `outputs/runs/NAME` after 63 steps, and `continued/NAME.npz`: the policy that the same
release had after resuming that run to 147 steps. `swept/` has a search and a stopped grid.
"""

import tarfile
from pathlib import Path

import numpy as np
import pytest
from harness import checkpoints, result

from orchestrator.runs.journal import read_points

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
    ours = np.load(checkpoints(run)[-1] / "policy.npz")
    theirs = np.load(tmp_path / f"continued/{name}.npz")
    assert list(ours) == list(theirs)
    for key in theirs if name not in (*CORRECTED, "ring_sumo") else ():
        np.testing.assert_allclose(ours[key], theirs[key], rtol=1e-3, atol=1e-4, err_msg=key)


def test_a_search_and_a_grid_go_on(cli, tmp_path):
    swept = tmp_path / "swept"
    cli("resume", "sweep=search", "hydra.sweeper.n_trials=3", f"output_dir={swept}")
    assert result(swept / "runs/search-2-seed-0")["status"] == "finished"
    cli(f"config={swept}/sweeps/search/best.yaml", "--cfg", "job")
    cli("resume", "sweep=grid", f"output_dir={swept}")
    _, *rows = (swept / "sweeps/grid/compare.csv").read_text().splitlines()
    assert len(rows) == 1, "The stored run and the new one differ only in their seeds."
