import csv
import math
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import CHROMIUM_FLAGS
from playwright.sync_api import sync_playwright

from orchestrator.compare.report import report_sweep
from orchestrator.runs import folder

FIVE = [1.0, 2.0, 3.0, 4.0, 100.0]


def rows(path="outputs/compare/compare.csv"):
    with Path(path).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def column(name):
    return [row[name] for row in rows()]


def test_groups_are_ranked_by_iqm_and_named_by_what_differs(shelf, cli):
    shelf.add("algo.gamma=0.9", FIVE)
    shelf.add("algo.gamma=0.5", [4.0, 5.0, 6.0, 7.0, 8.0])
    said = cli("compare")
    best, other = rows()
    assert [best["group"], best["iqm"], best["seeds"]] == ["algo.gamma=0.5", "6", "5"]
    assert [other["group"], other["iqm"]] == ["algo.gamma=0.9", "3"]
    assert float(other["p_best_beats"]) == pytest.approx(19.5 / 25)
    assert said.stdout.index("algo.gamma=0.5") < said.stdout.index("algo.gamma=0.9")
    assert not said.stderr


def test_a_choice_stands_for_the_keys_that_come_with_it(shelf, cli):
    for score, words in enumerate(["algo=dqn", "algo=ppo", "algo=ppo algo.epochs=3"]):
        shelf.add(f"env=gym env.id=CartPole-v1 {words}", [score])
    cli("compare")
    assert column("group") == ["algo=ppo algo.epochs=3", "algo=ppo algo.epochs=10", "algo=dqn"]


def test_long_names_leave_out_the_usual_values(shelf, cli):
    changes = ["algo.gamma=0.5", "algo.epochs=2", "train.steps=9", "env.num_envs=3", "device=cpu"]
    for score, words in enumerate(changes):
        shelf.add(words, [-score])
    assert "Unless a name says otherwise: " in cli("compare").stdout
    assert column("group") == changes


def test_envs_objectives_and_splits_never_share_a_table(shelf, cli):
    shelf.add("env=gym env.id=Acrobot-v1", [-90.0])
    shelf.add("env=gym env.id=Pendulum-v1", [-200.0])
    shelf.add("env=cartpole", [500.0])
    shelf.add("env.objective=cost", [500.0], objective="cost")
    shelf.add("train.test=false", [400.0], test={})
    said = cli("compare")
    assert column("rank") == ["1"] * 5
    assert [rows()[-1][key] for key in ("split", "iqm")] == ["validation", "401"]
    assert "best validation return" in said.stdout


def test_another_metric_where_lower_is_better(shelf, cli):
    shelf.add("algo.gamma=0.9", [30.0, 40.0])
    shelf.add("algo.gamma=0.5", [10.0, 20.0])
    cli("compare", "metric=cost", "better=lower")
    assert (column("iqm"), column("p_best_beats")) == (["1.5", "3.5"], ["", "1"])


def test_each_set_has_a_table(shelf, cli):
    shelf.add("", [0.0], test={"easy": {"return": 9}, "hard": {"return": 2}})
    cli("compare")
    assert (column("set"), column("iqm")) == (["easy", "hard"], ["9", "2"])
    cli("compare", "set=hard")
    assert column("iqm") == ["2"]


def test_it_says_what_it_doubts_and_what_it_left_out(shelf, cli):
    shelf.add("", [1.0, 2.0, 3.0])
    shelf.add("", [7.0], seeds=[0])
    shelf.add("", [1.0], seeds=[7], status="running")
    shelf.add("", [math.nan], seeds=[8])
    shelf.add("env.kwargs.sutton_barto_reward=true", [1.0], cases={"default": "other"})
    (damaged,) = shelf.add("", [1.0], seeds=[9])
    (shelf.output_dir / "runs" / damaged / "config.yaml").write_text("{")
    said = cli("compare")
    for words in (
        "repeats the config and the seed: run-1.",
        "not finished (killed): run-5.",
        "not finite: run-6.",
        "scored on different cases, so their scores do not compare exactly. Unlike the rest: run-7",
        "config.yaml cannot be read: run-8.",
        "too few seeds",
        "groups differ in env.kwargs.sutton_barto_reward.",
    ):
        assert words in said.stderr
        assert words in Path("outputs/compare/report.html").read_text("utf-8")
    assert column("iqm") == ["4", "1"]


def test_runs_are_chosen_by_name_or_pattern_and_out_names_the_file(shelf, cli):
    shelf.add("", [float(x) for x in range(12)])
    cli("compare", "runs=run-1?,run-2,outputs/runs/run-2", "out=few.csv")
    assert rows("few.csv")[0]["runs"] == "run-2 run-10 run-11 run-12"
    assert not Path("outputs/compare").exists()


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("metric=retrun", "Did you mean 'return'?"),
        ("set=hard", "Unknown set 'hard'"),
        ("runs=nobody", "Unknown run 'nobody'"),
        ("out=report.pdf", "must end in .html or .csv"),
        ("sweep=none", "there are no sweeps"),
        ("output_dir=empty", "no finished runs to compare in"),
    ],
)
def test_mistakes(shelf, cli, word, message):
    shelf.add("", [1.0])
    assert message in cli("compare", word, code=2).stderr


def make_sweep(shelf):
    return folder.create(shelf.output_dir, "sweeps", "grid", {}, True, status="finished")


def test_a_sweep_with_nothing_finished_gets_no_report(shelf):
    sweep = make_sweep(shelf)
    shelf.add("", [1.0], status="failed", parent=sweep.result()["uid"])
    report_sweep(sweep)
    assert not (sweep.folder / "report.html").exists()


def test_a_sweeps_report_holds_its_own_runs_and_reaches_its_mlflow_parent(shelf, cli):
    from mlflow import MlflowClient

    sweep = make_sweep(shelf)
    shelf.add("algo.gamma=0.5", [9.0])
    (child,) = shelf.add("", [1.0], parent=sweep.result()["uid"])
    report_sweep(sweep)
    assert [row["runs"] for row in rows(sweep.folder / "compare.csv")] == [child]
    assert not (shelf.output_dir / "mlflow.db").exists()
    cli("compare", "sweep=grid")
    client = MlflowClient(f"sqlite:///{shelf.output_dir / 'mlflow.db'}")
    attached = {artifact.path for artifact in client.list_artifacts(sweep.tracking()["run_id"])}
    assert {"report.html", "compare.csv"} <= attached


def test_the_page_stands_alone_and_keeps_text_as_text(shelf, cli):
    name, metric = "<script>document.title='ran'</script>", r"=$\nocommand$ <b>温度"
    for score, words in enumerate([f"train.init_from={name}", ""]):
        test, rival = {"default": {metric: score}}, {"default": {metric: {metric: 0.5}}}
        shelf.add(words, [1.0, 2.0], objective=metric, test=test, baselines=rival)
    cli("compare")
    assert column("metric") == [f"'{metric}"] * 2
    chromium, requests = shutil.which("chromium"), []
    assert chromium, "Install chromium."
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS).new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address := Path("outputs/compare/report.html").absolute().as_uri())
        assert name in page.locator(".ranking tbody tr").last.inner_text()
        assert metric in page.locator("h2").inner_text()
        assert page.locator("script, b").count() == 0
        assert page.locator("img").evaluate("image => image.naturalWidth") > 500
    assert [url for url in requests if not url.startswith("data:")] == [address]


@pytest.mark.parametrize("groups", [8, 250])
def test_a_thousand_runs_are_all_ranked_without_mlflow(shelf, groups):
    for group in range(groups):
        scores = [float(group + seed) for seed in range(1000 // groups)]
        shelf.add(f"train.steps={group + 1}", scores, points=200)
    script = (
        "import sys; from orchestrator.cli import main; "
        "sys.exit(main(['compare']) or 'mlflow' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=shelf.output_dir.parent, check=True)
    assert len(rows(shelf.output_dir / "compare" / "compare.csv")) == groups
    page = (shelf.output_dir / "compare" / "report.html").read_text("utf-8")
    assert ("The best 8 of 250 groups" if groups > 8 else "the first 20 seeds") in page
