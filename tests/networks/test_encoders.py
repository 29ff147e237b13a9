"""`algo.encoder`: the user's module gets all that our own networks get."""

import os

import numpy as np
import pytest
import torch
from gymnasium import spaces
from harness import WALK, assert_resumes_and_exports, finish, result, small_run, start
from sample_envs import SPACES
from sample_networks import Spy
from stable_baselines3.common.preprocessing import preprocess_obs
from torch import nn

from orchestrator import load_policy
from orchestrator.config.compose import compose_config
from orchestrator.envs.spaces import training_spaces
from orchestrator.policy.inference import encoder_runner, runner
from orchestrator.policy.policy import as_floats
from orchestrator.support.nests import each_array
from orchestrator.toolkit.backends import TorchBridge
from orchestrator.toolkit.networks import UserEncoder

pytestmark = pytest.mark.usefixtures("untracked")
ALGORITHMS = {"sb3": "ppo a2c dqn qrdqn sac tqc td3", "rllib": "ppo impala appo dqn sac"}
PAIRS = [(backend, algo) for backend, algos in ALGORITHMS.items() for algo in algos.split()]
SHOWN = ["env=gym", "env.id=sample_envs:Shown"]


def encoder(name, **keys):
    given = "".join(f",{key}:{value}" for key, value in keys.items())
    return f"algo.encoder={{_target_:sample_networks.{name}{given}}}"


@pytest.mark.parametrize(("backend", "algo"), PAIRS)
def test_every_algorithm_resumes_and_exports_with_an_encoder(cli, backend, algo):
    words = [*WALK, f"env.kwargs.continuous={'dqn' not in algo}", *small_run(backend, algo)]
    run = assert_resumes_and_exports(cli, *words, encoder("Stateful", width=6))
    network = load_policy(run).network
    assert network.actor[0].weight.shape == (16, 6)
    assert bool(network.critic_encoder) == ("dqn" not in algo)


@pytest.mark.parametrize(
    ("backend", "more"), [("sb3", []), ("rllib", ["groups.clerk.centralized_critic=true"])]
)
def test_a_group_takes_an_encoder(cli, backend, more):
    market = "env=pettingzoo", "env.id=sample_teams:Market", "env.kwargs.guests=0"
    words = *market, *small_run(backend, "ppo"), encoder("Stateful"), *more
    assert load_policy(assert_resumes_and_exports(cli, *words)).network.encoder


def test_a_run_is_scored_without_torch_and_without_the_encoders_code(cli, tmp_path):
    cli(*WALK, *small_run("rllib", "ppo"), encoder("Attention"), "train.steps=48", "name=a")
    (blocked := tmp_path / "blocked").mkdir()
    for name in ("torch", "sample_networks"):
        (blocked / f"{name}.py").write_text("raise ImportError")
    (blocked / "sitecustomize.py").write_text("import pickle; pickle.load = None")
    path = f"{blocked}{os.pathsep}{os.environ['PYTHONPATH']}"
    said = finish(start("evaluate", "run=a", cwd=tmp_path, PYTHONPATH=path))
    assert f"{result(tmp_path / 'outputs/runs/a')['test']['default']['return']:.4g}" in said


def test_an_encoder_goes_from_one_backend_to_the_other(cli):
    words = *WALK, "train.steps=48", encoder("Stateful")
    cli(*words, *small_run("sb3", "ppo"), "name=a", "train.checkpoint_every=48")
    later = *small_run("rllib", "ppo"), "train.init_from=a"
    cli(*words[:-1], *later, "algo.learning_rate=1e-12", "name=b")
    first, second = (load_policy(name).network.encoder.weights.values() for name in "ab")
    assert np.allclose(next(iter(first)), next(iter(second)), atol=1e-6)
    assert encoder("Stateful") in cli(*WALK, *later, encoder("Attention"), code=2).stderr


@pytest.mark.parametrize("name", [x for x in SPACES if x not in ("text", "discrete", "tuple")])
def test_an_encoder_gets_observations_as_sb3_gives_them(name):
    space = (
        SPACES[name]
        if name != "dict"
        else spaces.Dict(SPACES[name].spaces | SPACES[name]["b"].spaces)
    )
    space = spaces.Dict({k: x for k, x in space.items() if k != "b"}) if name == "dict" else space
    own = training_spaces(compose_config(SHOWN).env, space, spaces.Discrete(2))
    space.seed(0)
    raw = each_array(lambda x: np.asarray(x)[None], space.sample())
    inputs = as_floats(own.preprocessing.normalise(own.preprocessing.stack(raw, None, None)))
    UserEncoder(own, {"_target_": "sample_networks.Spy"})(torch.from_numpy(inputs))
    channels_first = each_array(
        lambda x: torch.as_tensor(np.moveaxis(x, -1, 1) if x.ndim == 4 and x.dtype == "u1" else x),
        raw,
    )
    expected = preprocess_obs(channels_first, Spy.space)
    torch.testing.assert_close(Spy.seen, expected)


@pytest.mark.parametrize("backend", ["sb3", "rllib"])
def test_an_image_inside_a_dict_gets_a_cnn(cli, backend):
    words = *SHOWN, "env.kwargs.space=nested_image", *small_run(backend, "ppo")
    weights = load_policy(assert_resumes_and_exports(cli, *words, steps=48)).network.encoder.weights
    assert (32, 1, 8, 8) in [array.shape for array in weights.values()]


def test_an_extractor_of_sb3_works_unchanged(cli):
    cnn = "algo.encoder={_target_:stable_baselines3.common.torch_layers.NatureCNN,features_dim:9}"
    words = "env.kwargs.space=image", "env.wrappers.frame_stack=2", "train.steps=24"
    cli(*SHOWN, *words, *small_run("rllib", "ppo"), cnn)
    assert load_policy("latest").network.actor[0].weight.shape == (16, 9)


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        (encoder("Faulty", fault="raises"), "cannot be built: ValueError: no such width"),
        (encoder("Faulty", fault="no_features_dim"), "has no attribute 'features_dim'"),
        (encoder("Faulty", fault="shape"), "gives (5, 3) for 5 observations"),
        (encoder("Faulty", fault="operator"), "cannot be exported to ONNX"),
        (encoder("Faulty", fault="branches"), "may not branch"),
        (encoder("Faulty", fault="noise"), "random numbers"),
        (encoder("Stateful", widht=3), "unexpected keyword argument 'widht'"),
        (encoder("Statefull"), "Did you mean 'Stateful'"),
        ("algo.encoder={width:3}", "has no _target_"),
    ],
)
def test_a_faulty_encoder_is_refused_before_training(cli, tmp_path, word, expected):
    assert expected in cli(*WALK, word, code=2).stderr
    assert not (tmp_path / "outputs/runs").exists()


@pytest.mark.parametrize(
    "word", [encoder("Faulty", fault="late"), "backend.algorithm_class=sample_networks.Contrary"]
)
def test_a_stored_policy_that_differs_from_the_live_one_stops_the_run(cli, tmp_path, word):
    said = cli(*WALK, *small_run("sb3", "ppo"), word, "train.steps=48", code=1).stderr
    assert "the stored policy acts otherwise than the one in training" in said
    assert not list(tmp_path.glob("outputs/runs/*/checkpoints/[0-9]*"))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = nn.Sequential(nn.Linear(4, 4), nn.ReLU())

    def forward(self, values):
        return values + self.inner(values)


@pytest.mark.parametrize(
    "middle",
    [
        *(Block, nn.Sigmoid, nn.GELU, lambda: nn.LeakyReLU(0.5), lambda: nn.Linear(4, 4, False)),
        *(lambda: nn.RMSNorm(4), lambda: nn.RMSNorm(4, 0.5, elementwise_affine=False)),
        lambda: nn.utils.parametrizations.spectral_norm(nn.Linear(4, 4)),
    ],
)
def test_the_bridge_converts_what_is_not_plain_layers_rightly(middle):
    torch.manual_seed(0)
    module = nn.Sequential(nn.Linear(3, 4), middle(), nn.Linear(4, 2)).eval()
    network, inputs = TorchBridge("categorical", [module]).read(None), torch.randn(20, 3)
    features, _ = encoder_runner(network.encoder)(inputs.numpy(), None)
    np.testing.assert_allclose(runner(network.actor)(features), module(inputs).detach(), atol=1e-5)


def test_only_a_command_that_builds_the_network_asks_for_consent(cli, tmp_path, monkeypatch):
    cli("env=cartpole", *small_run("sb3", "ppo"), encoder("Stateful"), "train.steps=24")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "someone-else"))
    cli("evaluate")
    cli("export")
    assert "sample_networks.Stateful" in cli("export", "out=a.zip", code=2).stderr
    cli("export", "out=a.zip", "allow_code=true")


def actor(outputs):
    return f"algo.actor={{_target_:sample_networks.Scorer,outputs:{outputs}}}"


@pytest.mark.parametrize("backend", ["sb3", "rllib"])
@pytest.mark.parametrize(
    ("algo", "env"), [("ppo", "CartPole"), ("dqn", "CartPole"), ("ppo", "Pendulum")]
)
def test_an_actor_gives_the_outputs_itself_and_learns(cli, backend, algo, env):
    words = "env=gym", f"env.id={env}-v1", "preset=none", "env.wrappers.max_episode_steps=9"
    run = assert_resumes_and_exports(
        cli, *words, *small_run(backend, algo), actor(1 + (env[0] == "C"))
    )
    policy = load_policy(run, "last")
    weight, bias = policy.network.encoder.weights.values()
    inputs = np.random.default_rng(0).random((3, weight.shape[1]), np.float32)
    assert policy.forward(inputs, None)[1] == pytest.approx(
        2 * np.tanh(inputs @ weight.T + bias), abs=1e-5
    )
    assert np.isfinite(policy.act(inputs).values).all()
    cli(*words, *small_run(backend, algo), f"train.init_from={run}", "train.steps=96", "name=on")
    assert (next(iter(load_policy("on", "last").network.encoder.weights.values())) != weight).any()


@pytest.mark.parametrize(
    ("words", "wanted"),
    [
        ([actor(3)], "gives 3 values, and the actions Discrete(2) need 2"),
        ([actor(2), "algo.memory=lstm"], "keeps no memory"),
        ([actor(2), "algo=qrdqn"], "one value for each action"),
    ],
)
def test_an_actor_that_does_not_fit_is_refused(cli, words, wanted):
    assert wanted in cli("env=cartpole", *words, code=2).stderr
