import json
import shlex
import subprocess
import sys
import textwrap
from types import SimpleNamespace

import pytest
from harness import TINY, WALK, finish, start
from packaging.requirements import Requirement

from orchestrator.cli.commands import verbs
from orchestrator.support.installed import install_line

MISTAKES = [
    ("env=cartpol", "Did you mean 'cartpole'"),
    ("algo=PPO", "Did you mean 'ppo'"),
    ("preset=cartpole_pop", "Did you mean 'cartpole_ppo'"),
    ("algo.gama=0.9", "Did you mean 'algo.gamma'"),
    ("steps=5", "Did you mean 'train.steps'"),
    ("trian.steps=5", "Did you mean 'train.steps'"),
    ("env.frame_stack=2", "Did you mean 'env.wrappers.frame_stack'"),
    ("algo.activation=rellu", "Did you mean 'relu'"),
    ("device=gpu", "Did you mean 'cpu'"),
    ("algo.gamma=1.5", "algo.gamma=1.5: it must be less than or equal to 1"),
    ("algo.gamma=nan", "algo.gamma=NaN: it must be a finite number"),
    ("train.steps=many", "train.steps=many: it must be a valid integer"),
    ("train.steps=true", "train.steps=true"),
    ("algo.gämma=0.9", "'ä' (LATIN SMALL LETTER A WITH DIAERESIS)"),
    ("-m seed=0,1 hydra.launcher.n_jöbs=2", "a key is written in ASCII"),
    ("check env.kwargs.größe=3", "a key is written in ASCII"),
    ("\N{EN DASH}m seed=0,1", "Unknown verb"),
    ("algo.=é", "Cannot read"),
    ("train=5", "this is a section"),
    ("algo.epochs.x=5", "'algo.epochs' holds one value"),
    ("algo.learning_rate=[[0.5,1],[0.2,0]]", "shares of the run that rise"),
    ("algo.hidden_sizes=[64", "Cannot read"),
    ("algo.gamma=${nowhere}", "nowhere"),
    ("env.num_envs=1000000000", "less than or equal to 16384"),
    ("algo.rollout_steps=100000000", "the limit is this machine's"),
    ("seed=0,1", "Add -m"),
    ("sweep=x", "Add -m"),
    ("name=../up", "a name is up to 100 letters"),
    ("env=gym", "needs an id"),
    ("env=gym env.id=Pendulum-v0", "Did you mean 'Pendulum-v1'"),
    ("env=gym env.id=nowhere:Env", "No module named 'nowhere'"),
    ("env=gym env.id=sample_envs:Wlak", "Did you mean 'Walk'"),
    ("env=gym env.id=sample_envs:Walk env.kwargs.limt=3", "Did you mean 'env.kwargs.limit'"),
    ("env.kwargs.gravity=3", "does not fit CartPole-v1"),
    ("env=gym env.id=sample_envs:Shown env.kwargs.space=text", "is not supported"),
    ("env.objective=retrun", "Did you mean 'return'"),
    ("env.wrappers.grayscale=true", "render_observation=true"),
    ("env.wrappers.clip_reward=[1,0]", "low below high"),
    ("simulator=table", "takes no simulator"),
    ("algo=sac", "backend=sb3 with algo=ppo|a2c|dqn"),
    ("env=opamp_autockt algo=dqn backend=rllib", "this env's are MultiDiscrete"),
    ("algo=impala", "Use backend=rllib"),
    ("algo=td3 backend=rllib", "Use backend=sb3"),
    ("algo.kl_penalty_target=0.01", "algo.kl_stop"),
    ("algo.kl_stop=0.01 backend=rllib", "algo.kl_penalty_target"),
    ("backend.workers=2", "env.workers=N"),
    ("backend=rllib backend.workers=64", "each worker needs an env"),
    ("backend=rllib backend.workers=1 backend.address=127.0.0.1", "HOST:PORT"),
    ("backend=rllib backend.options.n_step=3", "Unknown key 'backend.options.n_step'"),
    ("backend=rllib backend.options.grad_clip_by=nrom", "Did you mean 'norm'"),
    ("backend.options.clip_range_vf=-1", "SB3 refuses this"),
    ("backend.options.policy_kwargs.normalize_images=false", "Leave it out"),
    ("algo=dqn algo.rollout_steps=1 algo.updates_per_step=0.01", "Raise algo.rollout_steps"),
    ("env.wrappers.custom=[{_target_:gymnasium.wrappers.ClipAction}]", "ClipAction raised"),
    ("backend.options.gamma=0.5", "is set from the algo.* keys"),
    ("backend.options.clip_range_v=0.5", "Did you mean 'backend.options.clip_range_vf'"),
    ("train.init_from=latest", "there are no runs"),
    ("evalute", "Did you mean 'evaluate'"),
    ("evaluate", "there are no runs"),
    ("evaluate cuont=3", "Did you mean 'count'"),
    ("resume", "Say what to resume"),
    ("ui", "no MLflow store"),
    ("--multirn", "Did you mean '--multirun'"),
    ("config=missing.yaml", "Cannot read the config"),
    ("-m algo=ppo,sac", "In the job algo=sac"),
    ("-m seed=range(0,1000000000)", "the limit is 1,000"),
    ("-m seed=range(0,100) train.steps=range(1,101)", "10,000 jobs"),
    ("-m seed=0,1 hydra/launcher=rey", "Did you mean 'ray'"),
    ("-m seed=0,1 hydra.launcher.njobs=2", "Did you mean 'hydra.launcher.n_jobs'"),
    ("-m seed=0,1 hydra.sweep.dir=x", "would do nothing"),
    ("-m seed=0,1 hydra/launcher=ray hydra.launcher.address=a:1", "MLFLOW_TRACKING_URI"),
    ("-m algo.gamma=interval(0.5,2)", "less than or equal to 1"),
    ("-m algo.gamma=tag(log,interval(0,1))", "algo.gamma"),
    ("-m seed=0,1 algo.gamma=interval(0.5,1)", "lucky seed"),
]


@pytest.mark.parametrize(("words", "message"), MISTAKES, ids=[words for words, _ in MISTAKES])
def test_a_mistake_gets_one_message_and_leaves_nothing(cli, tmp_path, words, message):
    said = cli(*words.split(), code=2)
    assert message in said.stderr
    assert said.stderr.count("\n") == 1
    assert not (tmp_path / "outputs").exists()


def test_cuda_is_refused_where_there_is_none(cli, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    for backend in ("sb3", "rllib"):
        assert "no CUDA device" in cli("device=cuda", f"backend={backend}", code=2).stderr


def test_a_network_too_large_for_the_memory_is_refused(cli, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=4e9))
    said = cli("algo.hidden_sizes=[8192,8192,8192]", code=2).stderr
    assert "algo.hidden_sizes=[8192,8192,8192] needs about 4.3 GB" in said


def test_the_install_line_of_a_git_url_with_spaces_is_one_that_pip_reads(monkeypatch):
    origin = {"url": "file:///dépôt git/a%20b", "vcs_info": {"vcs": "git", "commit_id": "7cb"}}
    installed = SimpleNamespace(read_text=lambda name: json.dumps(origin))
    monkeypatch.setattr("importlib.metadata.distribution", lambda name: installed)
    wanted = Requirement(shlex.split(install_line("sumo"))[-1])
    assert wanted.extras == {"sumo"}
    assert wanted.url == "git+file://localhost/d%C3%A9p%C3%B4t%20git/a%20b@7cb"


def test_a_missing_extra_gives_the_install_line(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.setattr(
        "orchestrator.evaluation.checker.check_env", None
    )  # it comes before slow work
    assert "pip install '.[rllib]'" in cli("backend=rllib", code=2).stderr


@pytest.mark.parametrize("verb", verbs())
def test_help_fits_a_screen_and_has_an_example(cli, verb):
    lines = cli(verb, "--help").stdout.splitlines()
    assert len(lines) <= 30
    assert any("python -m orchestrator" in line for line in lines)


@pytest.mark.parametrize("words", [["--help"], ["env=opamp", "algo.gama=1"], ["evaluate", "-h"]])
def test_help_and_mistakes_import_nothing_heavy(words):
    script = f"import sys, orchestrator.cli as c; c.main({words}); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    heavy = {"torch", "mlflow", "ray", "numba", "matplotlib", "scipy", "gymnasium"}
    assert "orchestrator.cli" in loaded.split()
    assert not heavy & set(loaded.split())


def test_plugins_shows_what_runs_where(cli):
    rows = {line.split()[0]: line for line in cli("plugins").stdout.splitlines() if line}
    assert rows["td3"].split()[-1] == "Box" and "-" in rows["td3"].split()
    assert "env=cartpole|gym" in rows["gym"]


def install_plugin(folder, name, source, configs=()):
    (folder / f"{name}.py").write_text(textwrap.dedent(source))
    (info := folder / f"{name}-1.0.dist-info").mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[orchestrator]\n{name} = {name}\n")
    for config in configs:
        (folder / "conf" / config).parent.mkdir(parents=True)
        (folder / "conf" / config).write_text("{}")


def test_a_plugin_that_fails_to_import_is_named_and_the_rest_work(tmp_path):
    install_plugin(tmp_path, "broken", "import no_such_library")
    said = finish(start("check", *WALK, "steps=20", cwd=tmp_path))
    assert "The plugin 'broken'" in said and "no_such_library" in said
    assert "No faults found" in said


def test_two_plugins_that_claim_one_name_are_both_named(tmp_path):
    source = """
        import pathlib, orchestrator
        @orchestrator.hookimpl
        def orchestrator_config_dir():
            return pathlib.Path(__file__).with_name("conf")
    """
    install_plugin(tmp_path, "rival", source, ["env/cartpole.yaml"])
    for words in (["plugins"], []):
        said = finish(start(*words, cwd=tmp_path), code=2)
        assert "Both 'gym' and 'rival' claim env=cartpole" in said


def test_a_plugin_adds_a_verb_and_a_check(tmp_path):
    source = """
        from orchestrator import UserError, Verb, hookimpl
        @hookimpl
        def orchestrator_verbs():
            return [Verb("greet", "say hello", lambda words: print("hello", *words) or 0)]
        @hookimpl
        def orchestrator_check(config):
            if config.seed == 13:
                raise UserError("not thirteen")
    """
    install_plugin(tmp_path, "extra", source)
    assert finish(start("greet", "to=you", cwd=tmp_path)) == "hello to=you\n"
    assert "say hello" in finish(start("--help", cwd=tmp_path))
    assert finish(start(*TINY, "seed=13", cwd=tmp_path), code=2) == "error: not thirteen\n"


def test_what_a_plugin_logs_reaches_the_screen_and_the_runs_log_without_secrets(tmp_path):
    source = """
        import logging, os, orchestrator
        @orchestrator.hookimpl
        def orchestrator_evaluated():
            logging.getLogger(f"{__name__}.part").info("Logged in with %s", os.environ["MY_TOKEN"])
    """
    install_plugin(tmp_path, "talker", source)
    said = finish(start(*TINY, "name=a", cwd=tmp_path, MY_TOKEN="correct-horse"))
    for text in (said, (tmp_path / "outputs/runs/a/log.txt").read_text()):
        assert text.count("Logged in with $MY_TOKEN") == 1
