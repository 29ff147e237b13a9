"""Models of plain SB3, in and out."""

import gymnasium as gym
import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3
import yaml
from harness import result, small_run
from sample_envs import Shown
from sample_masks import Locks
from sample_networks import Stateful
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from orchestrator import load_policy
from orchestrator.config.compose import compose_config

pytestmark = pytest.mark.usefixtures("untracked")
SWING, POLE = "Pendulum-v1", "CartPole-v1"
FEW = "env.test_cases=2", "env.validation_cases=1"
ON_POLICY = {"n_steps": 32}
OFF_POLICY = {"learning_starts": 56, "batch_size": 8, "buffer_size": 100}
MODELS = [
    (sb3.PPO, "ppo", SWING, ON_POLICY | {"batch_size": 32}),
    (sb3.A2C, "a2c", POLE, ON_POLICY),
    (sb3.DQN, "dqn", POLE, OFF_POLICY),
    (sb3.SAC, "sac", SWING, OFF_POLICY),
    (sb3.TD3, "td3", SWING, OFF_POLICY),
    (sb3_contrib.TQC, "tqc", SWING, OFF_POLICY | {"use_sde": True}),
    (sb3_contrib.QRDQN, "qrdqn", POLE, OFF_POLICY),
    (sb3_contrib.RecurrentPPO, "ppo", SWING, ON_POLICY | {"batch_size": 32, "n_epochs": 1}),
]


def plain_return(model, normalizer, env_id):
    """On our test cases, with none of our code."""
    env, totals = gym.make(env_id), []
    for case in compose_config([f"env.id={env_id}"]).env.cases("test", 2)["default"]:
        (seen, _), state, is_over, total = env.reset(seed=case["seed"]), None, False, 0
        while not is_over:
            action, state = model.predict(normalizer.normalize_obs(seen), state, deterministic=True)
            seen, reward, ended, cut, _ = env.step(action)
            total, is_over = total + reward, ended or cut
        totals.append(total)
    return np.mean(totals)


@pytest.mark.parametrize(("cls", "algo", "env_id", "settings"), MODELS)
def test_a_model_scores_the_same_in_and_out(cli, tmp_path, cls, algo, env_id, settings):
    env = VecNormalize(make_vec_env(env_id, seed=0))
    policy = "MlpLstmPolicy" if cls is sb3_contrib.RecurrentPPO else "MlpPolicy"
    model = cls(policy, env, seed=0, policy_kwargs={"net_arch": [12, 8]}, **settings).learn(64)
    model.save("m.zip")
    env.save("n.pkl")
    words = "model=m.zip", "normalizer=n.pkl", "env=gym", f"env.id={env_id}", f"algo={algo}"
    said = cli("import", *words, *FEW, "name=a")
    assert "unpickles m.zip and n.pkl" in said.stderr and "Going on" not in said.stderr
    expected = pytest.approx(plain_return(model, env, env_id), rel=1e-3)
    assert result(tmp_path / "outputs/runs/a")["test"]["default"]["return"] == expected
    cli("export", "run=a", "out=back.zip")
    env = VecNormalize.load("back.vecnormalize.pkl", make_vec_env(env_id))
    back = cls.load("back.zip", env)
    assert plain_return(back, env, env_id) == expected
    back.learn(64)
    cli(*words[2:], *FEW, "train.init_from=a", "train.steps=64", "algo.rollout_steps=4", "name=b")
    assert "return" in cli("compare").stdout


def test_the_rarer_training_settings_are_imported(cli, tmp_path):
    def imported(model):
        model.save("m.zip")
        cli("import", "model=m.zip", f"env.id={SWING}", *FEW, f"name={type(model).__name__}")
        path = tmp_path / "outputs/runs" / type(model).__name__ / "config.yaml"
        config = yaml.safe_load(path.read_text())
        return config["algo"], config["backend"]["options"]

    options = {"clip_range_vf": 0.5, "normalize_advantage": False, "use_sde": True}
    assert imported(sb3.PPO("MlpPolicy", SWING, **options))[1].items() >= options.items()
    settings = {"ent_coef": "auto_0.1", "target_entropy": -3, "n_steps": 3, **OFF_POLICY}
    algo, options = imported(sb3.SAC("MlpPolicy", SWING, **settings))
    assert (algo["initial_temperature"], algo["target_entropy"]) == (0.1, -3)
    assert options == {"n_steps": 3}


@pytest.mark.parametrize(
    ("cls", "env", "policy", "network", "words"),
    [
        (sb3.PPO, Shown("image"), "CnnPolicy", {}, "sample_envs:Shown env.kwargs.space=image"),
        (
            *(sb3.PPO, Shown("nested_image"), "MultiInputPolicy", {}),
            "sample_envs:Shown env.kwargs.space=nested_image",
        ),
        (sb3.PPO, Shown("multi"), "MlpPolicy", {}, "sample_envs:Shown env.kwargs.space=multi"),
        (sb3.PPO, POLE, "MlpPolicy", {"features_extractor_class": Stateful}, POLE),
        (sb3_contrib.MaskablePPO, Locks("method"), "MlpPolicy", {}, "sample_masks:Locks"),
    ],
)
def test_other_networks_go_in_and_out(cli, cls, env, policy, network, words):
    model = cls(policy, env, 0.01, 8, 8, 1, seed=0, policy_kwargs=network).learn(8)
    model.save("m.zip")
    cli("import", "model=m.zip", *f"env.id={words}".split(), *FEW)
    cli("export", "out=back.zip")
    given, back = (x.policy.state_dict() for x in (model, cls.load("back.zip")))
    assert all(np.array_equal(given[key], back[key]) for key in given)


def test_a_run_of_rllib_is_exported_too(cli):
    cli(f"env.id={SWING}", *small_run("rllib", "sac"), "train.steps=48")
    cli("export", "out=a.zip")
    seen = np.float32([[0.6, 0.8, -1]])
    theirs = sb3.SAC.load("a.zip").predict(seen, deterministic=True)[0]
    np.testing.assert_allclose(load_policy("latest").act(seen).actions, theirs, atol=1e-5)


def test_what_cannot_be_imported_is_refused(cli, tmp_path):
    sb3.PPO("MlpPolicy", POLE).save("m.zip")
    (tmp_path / "text.zip").write_text("no model")
    VecNormalize(make_vec_env(POLE), clip_obs=5).save("five.pkl")
    VecNormalize(make_vec_env(SWING)).save("other.pkl")
    for words, expected in (
        ("model=m.zip", "Name the model and its env"),
        (f"model=lost.zip env.id={POLE}", "no such file"),
        (f"model=text.zip env.id={POLE}", "cannot be loaded"),
        (f"model=m.zip env.id={POLE} algo=dqn", "a model of algo=ppo"),
        (f"model=m.zip env.id={SWING}", "the env that it was trained on"),
        (f"model=m.zip env.id={POLE} normalizer=five.pkl", "clip_obs=5"),
        (f"model=m.zip env.id={POLE} normalizer=other.pkl", "of this env's observations"),
        (f"model=m.zip env.id={POLE} normalizer=m.zip", "cannot be loaded"),
    ):
        assert expected in cli("import", *words.split(), code=2).stderr
    assert not (tmp_path / "outputs/runs").exists()
