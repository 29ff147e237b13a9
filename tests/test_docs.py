"""The manual's commands run, its links lead somewhere, and its reference is current."""

import os
import re
import runpy
import shlex
import shutil
from contextlib import nullcontext
from pathlib import Path

import pytest

from orchestrator.cli.commands import verbs
from orchestrator.config import compose, session
from orchestrator.config.hydra_node import is_for_sweeps
from orchestrator.sweeps.settings import read_hydra_words

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
SMALL = "env.num_envs=2 env.test_cases=1 env.validation_cases=1 algo.rollout_steps=8 train.steps=8"
SMALL += " train.checkpoint_every=1000"
SMALLER = {
    "env=(grid|sumo_network)": "env.tuning_cases=1 env.seconds=30 env.pictures=false",
    "env=(grid|ring)": "env.sumo_cases=0",
    "env=circuit|opamp_thorough": "env.survey_budget=20000",
}
SHRINK = {
    r"seed=(range\(.*|\d,.*)": "seed=0,",
    r"(hydra\.sweeper\.(n_trials|seeds)|count|episodes)=\d+": r"\1=1",
    r"train\.steps=.*": "train.steps=32",
}
# These wait for Ctrl-C or need a cluster, which other tests provide. Their words are checked.
ELSEWHERE = re.compile(r"^ui\b|address=|submitit_slurm|backend\.workers=")
MY_MODULE = """\
from sample_envs import Walk

class MyEnv(Walk):
    def __init__(self, size):
        super().__init__()
"""


def commands(page):
    blocks = re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.M | re.S)
    lines = "".join(blocks).replace("\\\n", " ").splitlines()
    start = "python -m orchestrator "
    return [shlex.split(x.removeprefix(start), comments=True) for x in lines if x.startswith(start)]


def small(words):
    for pattern, replacement in SHRINK.items():
        words = [re.sub(f"^{pattern}$", replacement, word).removesuffix(",") for word in words]
    if words[0] in verbs() or "--help" in words:
        return words
    own = [more for pattern, more in SMALLER.items() if re.search(pattern, " ".join(words))]
    return [*words, *" ".join([SMALL, *own]).split()]


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda p: p.name)
def test_the_commands_of_a_page_run_in_their_order(
    page, cli, tmp_path, untracked, monkeypatch, request
):
    if any(words[0] == "kit" for words in commands(page)):
        request.getfixturevalue("kits")
    monkeypatch.setattr("orchestrator.sweeps.sweep.tracked", lambda run: nullcontext())
    monkeypatch.setattr(session, "user_dirs", [])
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "my_module.py").write_text(MY_MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    for text in re.findall(r"^```csv\n(.*?)^```", page.read_text(), re.M | re.S):
        (tmp_path / "specs.csv").write_text(text)
    shutil.copy(ROOT / "plugins/orchestrator_circuits/library/generic.lib", "my_process.lib")
    for words in commands(page):
        if not ELSEWHERE.search(" ".join(words)):
            cli(*small(words))
        elif words[0] != "ui":
            (tmp_path / "sbatch").touch(0o755)
            monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
            read_hydra_words([word for word in words if is_for_sweeps(word)])
            compose.compose_config([x for x in small(words) if x != "-m" and not is_for_sweeps(x)])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        name, _, anchor = target.partition("#")
        path = page.parent / name if name else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in headings]


def test_the_config_reference_is_current_and_whole():
    reference = runpy.run_path(str(ROOT / "docs/reference.py"))
    assert reference["unexplained"]() == []
    assert reference["PAGE"].read_text() == reference["page"](), "run: python docs/reference.py"
