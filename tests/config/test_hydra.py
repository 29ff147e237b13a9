"""The habits of Hydra's tutorial and patterns pages."""

import json
import pickle
import shutil
from contextlib import nullcontext

import pytest
import yaml
from harness import TINY, result

from orchestrator.config.plugins import CORE_CONFIGS

GLOBAL = "# @package _global_\n"
FILES = {
    "experiment/short.yaml": f"{GLOBAL}train: {{steps: 777}}",
    "experiment/swing.yaml": f"{GLOBAL}defaults: [override /algo: sac]\nenv: {{id: Pendulum-v1}}",
    "experiment/plain.yaml": f"{GLOBAL}defaults: [override /preset: null]",
    "experiment/typo.yaml": f"{GLOBAL}defaults: [override /preset: cartpole_pop]",
    "experiment/longer.yaml": f"{GLOBAL}defaults: [short]\nalgo: {{epochs: 3}}",
    "experiment/late.yaml": "---\n# @package _global_\ndefaults: [override /algo: sac]",
    "experiment/headless.yaml": "train: {steps: 777}",
    "experiment/elsewhere.yaml": f"{GLOBAL}hydra: {{run: {{dir: runs/here}}}}",
    "experiment/seeds.yaml": f"""{GLOBAL}sweep: pair
hydra:
  mode: MULTIRUN
  launcher: {{n_jobs: 2}}
  sweeper:
    params: {{+size: "small,large", seed: 5}}
""",
    "experiment/search.yaml": f"""{GLOBAL}defaults: [override /hydra/sweeper: optuna]
hydra: {{sweeper: {{n_trials: 0, params: {{algo.gamma: "interval(0.5,0.9)"}}}}}}
""",
    "empty.yaml": "",
    "size/small.yaml": "width: 8",
    "size/large.yaml": "width: 24",
    "algo/encoder/tiny.yaml": "_target_: nets.Tiny\nwidth: 3",
    "mine.yaml": "defaults: [env: opamp, size: large]\nalgo: {hidden_sizes: ['${size.width}']}",
    "on_top.yaml": "defaults: [train, _self_, override algo: dqn]\nseed: 4",
    "needy.yaml": "defaults:\n  - size: ???\nseed: ${size.width}\ntrain:\n  keep_last: ???",
}


@pytest.fixture(autouse=True)
def conf(tmp_path):
    for name, text in FILES.items():
        (tmp_path / "conf" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "conf" / name).write_text(text)


def shown(cli, words, kind="job"):
    return yaml.safe_load(cli("--config-dir", "conf", *words.split(), "--cfg", kind).stdout)


@pytest.mark.parametrize(
    ("words", "key", "value"),
    [
        ("+experiment=short", "train.steps", 777),
        ("+experiment=short train.steps=5", "train.steps", 5),
        ("+experiment=longer", "train.steps", 777),
        ("+experiment=[short,plain]", "algo.epochs", 10),
        ("+experiment=swing", "choices.env", "gym"),
        ("+experiment=swing", "algo.tau", 0.02),  # from the preset of its id
        ("+size=large seed=${size.width}", "seed", 24),
        ("+size@one=small +size@two=large seed=${one.width}${two.width}", "seed", 824),
        ("+algo/encoder=tiny algo.encoder.width=5", "algo.encoder.width", 5),
        ("+rate=0.5 algo.gamma=${rate}", "algo.gamma", 0.5),
        ("algo.hidden_sizes.0=32", "algo.hidden_sizes", [32, 64]),
        ("env=opamp algo.learning_rate.1=1e-4", "algo.learning_rate", [0.005, 0.0001]),
        ("~algo.hidden_sizes.0", "algo.hidden_sizes", [64]),
        ("tags.env=${hydra:runtime.choices.env}", "tags.env", "cartpole"),
        ("seed=3 tags.x=1 note=${hydra:overrides.task.0}", "note", "seed=3"),
        ("name=a note=${name}", "note", "a"),
        ("note=wide,deep&more", "note", "wide,deep&more"),
        ("--config-name mine", "algo.hidden_sizes", [24]),
        ("-cn mine.yaml size=small", "algo.hidden_sizes", [8]),
        ("--config-path conf --config-name mine", "choices.simulator", "table"),
        ("--config-name=on_top", "choices.algo", "dqn"),
        ("--config-name needy size=small train.keep_last=9", "seed", 8),
        ("config=conf/mine.yaml env=tia", "choices.env", "tia"),
        ("hydra.job.chdir=false", "seed", 0),
    ],
)
def test_what_hydra_documents_works(cli, words, key, value):
    found = shown(cli, words)
    for part in key.split("."):
        found = found[part]
    assert found == value


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "env: opamp\r\nalgo:\r\n  learning_rate: 1e-3\r\n",
        "# größe\nformat: 1\nchoices: {env: opamp}\nalgo.learning_rate: 0.001",
    ],
)
def test_a_partial_config_is_filled_from_the_defaults(cli, tmp_path, text, encoding):
    (tmp_path / "part.yml").write_bytes(text.encode(encoding))
    assert shown(cli, "config=part.yml") == shown(cli, "env=opamp algo.learning_rate=0.001")


def test_a_users_train_yaml_and_search_path(cli, tmp_path):
    (tmp_path / "other").mkdir()
    primary = {"defaults": [{"experiment": "short"}], "hydra": {"searchpath": ["file://conf"]}}
    (tmp_path / "other/train.yaml").write_text(yaml.safe_dump(primary))
    assert cli("-cp", "other", "--cfg", "job", "-p", "train.steps").stdout == "777\n"
    shutil.copy(CORE_CONFIGS / "train.yaml", tmp_path / "conf")
    assert shown(cli, "env=opamp")["choices"]["simulator"] == "table"


def test_flags_that_show_the_config(cli, monkeypatch):
    monkeypatch.setenv("WHO", "someone")
    words = "+db.user=${oc.env:WHO} tags.by=${db.user}-${hydra:job.name}"
    assert shown(cli, words)["tags"] == {"by": "${oc.env:WHO}-train"}
    assert shown(cli, f"{words} --resolve")["tags"] == {"by": "someone-train"}
    assert shown(cli, "+experiment=seeds", "hydra")["hydra"]["launcher"]["n_jobs"] == 2
    assert "${" not in repr(shown(cli, "--resolve", "all"))
    assert "preset/Pendulum-v1_ppo" in cli("env.id=Pendulum-v1", "--info", "defaults").stdout
    assert "Box" in cli("check", "-cd", "conf", "+experiment=swing", "steps=5").stdout
    assert "Defaults Tree" in cli("--info", "algo.gamma=0.5").stdout


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("+experiment=shrot", "Did you mean 'short'"),
        ("experiment=short", "+experiment=short"),
        ("+experiment=typo", "Did you mean 'cartpole_ppo'"),
        ("+experiment=late", "first line must be: # @package _global_"),
        ("+experiment=headless", "# @package _global_"),
        ("+experiment=elsewhere", "set output_dir=DIR and name=NAME"),
        ("hydra.run.dir=x", "set output_dir=DIR and name=NAME"),
        ("hydra.job.chdir=true", "stays in the folder"),
        ("hydra/job_logging=disabled", "log.txt"),
        ("hydra.mod=MULTIRUN", "would do nothing"),
        ("hydra.mode=MULTI", "Did you mean 'MULTIRUN'"),
        ("hydra.launcher.n_jobs=2", "Add -m"),
        ("note=${hydra:runtime.output_dir}", "${output_dir}/runs/${name}"),
        ("-m +experiment=search", "hydra.sweeper.n_trials=0"),
        ("-m +experiment=search hydra.sweeper.direction=minimize", "env.minimize=true"),
        ("+trian.steps=5", "Did you mean 'train.steps'"),
        ("algo.hidden_sizes.2=5", "is a list of 2"),
        ("--config-name needy", "size"),
        ("--config-name needy size=small", "Missing mandatory value: train.keep_last"),
        ("--config-name mien", "Did you mean 'mine'"),
        ("config=conf/empty.yaml", "sets no key"),
        ("-m seed=0,1 --cfg job", "Give one"),
        ("--cfg jab", "Did you mean 'job'"),
        ("+hydra.callbacks.a._target_=no.Such", "hydra.callbacks"),
        ("tags.mlflow.runName=x", "taken by the tracker"),
    ],
)
def test_what_cannot_work_is_told_what_to_write(cli, tmp_path, words, expected):
    said = cli("--config-dir", "conf", *words.split(), code=2).stderr
    assert expected in said and said.count("\n") == 1
    assert not (tmp_path / "outputs").exists()


RECORDER = "+hydra.callbacks.own._target_=sample_callbacks.Recorder"


def events(tmp_path):
    return [json.loads(line) for line in (tmp_path / "events.jsonl").read_text().splitlines()]


def test_a_sweep_written_in_yaml_runs_with_its_callbacks(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("orchestrator.sweeps.sweep.tracked", lambda run: nullcontext())
    words = "algo.hidden_sizes=[${size.width}]", "tags.job=${hydra:job.num}", RECORDER
    cli("--config-dir", "conf", "+experiment=seeds", *TINY, *words)
    runs = sorted(tmp_path.glob("outputs/runs/pair-*"))
    configs = [yaml.safe_load((run / "config.yaml").read_text()) for run in runs]
    seen = [(x["seed"], x["algo"]["hidden_sizes"], x["tags"]["job"]) for x in configs]
    assert seen == [(5, [8], 0), (5, [24], 1)]
    first, *jobs, last = events(tmp_path)
    assert (first, last) == (["multirun_start"], ["multirun_end"])
    ends = [["job_end", str(run), result(run)["best"]["score"]] for run in runs]
    assert sorted(jobs) == [*ends, ["job_start", 0], ["job_start", 1]]


def test_callbacks_follow_one_run(cli, tmp_path, untracked):
    pickler = "+hydra.callbacks.b._target_=hydra.experimental.callbacks.PickleJobInfoCallback"
    params = "+hydra.sweeper.params.seed='1,2'"
    said = cli(*TINY, RECORDER, pickler, params, "name=${algo.epochs}-epochs").stderr
    assert "To sweep it, add -m" in said
    assert [x[0] for x in events(tmp_path)] == ["run_start", "job_start", "job_end", "run_end"]
    kept = tmp_path / "outputs/runs/2-epochs/.hydra/config.pickle"
    assert pickle.loads(kept.read_bytes()).train.steps == 512
