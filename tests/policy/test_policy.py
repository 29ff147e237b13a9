from contextlib import closing

import numpy as np
import pytest
import torch
from harness import WALK

from orchestrator import Layer, Network, Policy
from orchestrator.config.compose import compose_config
from orchestrator.envs.workers import make_batch
from orchestrator.evaluation.scoring import evaluate
from orchestrator.policy.export import as_onnx, verify
from orchestrator.policy.inference import runner
from orchestrator.policy.layout import ActionDecoder
from orchestrator.policy.policy import GROUP
from orchestrator.policy.preprocessing import Preprocessing
from orchestrator.policy.storage import read_policy, save_policies
from orchestrator.policy.torch_bridge import TORCH_ACTIVATIONS, TorchBridge
from orchestrator.support.errors import RunError
from orchestrator.training.state import TrainingState

BOX = {"kind": "box", "shape": [1], "dtype": "float32", "low": [-1.0], "high": [1.0]}
SHOWN = ["env=gym", "env.id=sample_envs:Shown", "algo.hidden_sizes=[16]", "backend.threads=1"]
PPO = ["algo.rollout_steps=8", "algo.epochs=4"]
OFF_POLICY = ["algo.learning_starts=16", "algo.batch_size=8", "algo.buffer_size=100"]
OFF_POLICY += ["algo.updates_per_step=0.125", "algo.rollout_steps=2"]


def trained(words, steps, folder):
    """The policy as read from disk, once it and its ONNX model are seen to act as the live one."""
    config = compose_config([*words, f"train.steps={steps}"])
    with closing(TrainingState(config, None, fresh_episodes=False)) as learner:
        while learner.env.steps < steps:
            learner.trainer.step()
        live = learner.trainer.policies()[GROUP]
        save_policies({GROUP: live}, folder)
        policy = read_policy(folder)
        with closing(make_batch(config.env, 16)) as env:
            observations, _ = env.reset(seed=1)
        inputs = live.preprocessing.normalise(live.preprocessing.stack(observations, None, None))
        theirs = ActionDecoder(live.action_layout)(live.network.live(inputs))
    np.testing.assert_allclose(policy.act(observations).actions, theirs, atol=1e-5)
    assert verify(as_onnx(policy), policy, rows=8)[0] == 64
    return config, policy


@pytest.mark.parametrize("backend", ["sb3", "rllib"])
@pytest.mark.parametrize("space", ["discrete", "multi", "tuple", "dict", "image"])
def test_every_kind_of_observation_is_learnt_from(tmp_path, backend, space):
    rate = 0.0005 if space == "image" else 0.01
    words = [*SHOWN, *PPO, f"backend={backend}", f"env.kwargs.space={space}"]
    config, policy = trained([*words, f"algo.learning_rate={rate}"], 640, tmp_path)
    cases = config.env.cases("test", 20)["default"]
    assert evaluate(config.env, policy, cases, "test").means["return"] == 1
    assert (tmp_path / "network.onnx").exists() == (space == "image")


@pytest.mark.parametrize("backend", ["sb3", "rllib"])
@pytest.mark.parametrize(
    "words",
    [
        ["algo=sac", "env.kwargs.continuous=true", "env.kwargs.space=image"],
        ["algo=dqn", "env.kwargs.space=float_image", "env.wrappers.frame_stack=2"],
        ["algo=dqn", "env.kwargs.space=image", "env.wrappers.normalize_observation=true"],
    ],
    ids=" ".join,
)
def test_images_go_through_replay_buffers(tmp_path, backend, words):
    _, policy = trained([*SHOWN, *OFF_POLICY, f"backend={backend}", *words], 48, tmp_path)
    assert policy.network.actor[0].weight.shape[-2:] == (8, 8)


@pytest.mark.parametrize("backend", ["sb3", "rllib"])
@pytest.mark.parametrize("pictures", [False, True])
def test_all_wrappers_at_once_with_a_replay_buffer(tmp_path, backend, pictures):
    wrappers = ["frame_stack=5", "normalize_observation=true", "normalize_reward=true"]
    wrappers += ["clip_reward=1", "discrete_rewards=true", "max_and_skip=2", "sticky_actions=0.1"]
    wrappers += ["dtype=float32", "max_episode_steps=9"]
    wrappers += ["custom=[{_target_:sample_envs.Bonus,amount:3}]"]
    wrappers += ["render_observation=true", "resize=[36,40]", "grayscale=true"] * pictures
    words = [*WALK, "algo=sac", "env.kwargs.continuous=true", f"backend={backend}", *OFF_POLICY]
    _, policy = trained([*words, *(f"env.wrappers.{word}" for word in wrappers)], 48, tmp_path)
    assert policy.preprocessing.moments.mean.shape == ((5, 36, 40) if pictures else (15,))


@pytest.mark.parametrize("space", ["tuple", "dict"])
def test_a_policy_that_was_trained_on_clipped_observations_clips_them(tmp_path, space):
    words = [*SHOWN, *PPO, f"env.kwargs.space={space}", "env.kwargs.continuous=true"]
    _, policy = trained([*words, "env.out_of_bounds=clip"], 64, tmp_path)
    if space == "tuple":
        edge, beyond = ((np.array([n]), np.full((1, 2, 2), n)) for n in (1, 50))
    else:
        edge, beyond = ({"a": np.ones((1, 2)), "b": {"c": np.array([[n]])}} for n in (9, 50))
    np.testing.assert_array_equal(policy.act(edge).actions, policy.act(beyond).actions)


@pytest.mark.parametrize("activation", TORCH_ACTIVATIONS)
def test_numpy_and_onnx_compute_what_torch_does(activation):
    torch.manual_seed(0)
    layers = [torch.nn.Linear(1, 8), getattr(torch.nn, TORCH_ACTIVATIONS[activation])()]
    network = torch.nn.Sequential(*layers, torch.nn.Linear(8, 1))
    inputs, read = torch.linspace(-5, 5, 50)[:, None], TorchBridge("gaussian", [network]).read(None)
    np.testing.assert_allclose(
        runner(read.actor)(inputs.numpy()), network(inputs).detach().numpy(), atol=1e-6
    )
    policy = Policy(Preprocessing(BOX), Network("deterministic", read.actor), BOX)
    assert verify(as_onnx(policy), policy)[1] < 1e-6


def constant_policy(head, outputs, actions, log_std=None):
    def layer(bias):
        return Layer(np.zeros((len(bias), 1)), np.array(bias))

    network = Network(head, [layer(outputs)], log_std=log_std and layer(log_std))
    return Policy(Preprocessing(BOX), network, actions)


def sampled(policy):
    return policy.act(np.zeros((4000, 1)), rngs=[np.random.default_rng(0)] * 4000)


def test_sampled_choices_come_as_often_as_their_probability_says():
    layout = {
        "kind": "discrete",
        "shape": [2],
        "dtype": "int64",
        "counts": [2, 3],
        "starts": [5, 0],
    }
    logits = np.log([0.8, 0.2, 0.1, 0.3, 0.6]) + 7
    decision = sampled(constant_policy("categorical", logits, layout))
    chosen = (decision.actions == [5, 2]).all(1)
    assert chosen.mean() == pytest.approx(0.48, abs=0.03)
    np.testing.assert_allclose(decision.log_probabilities[chosen], np.log(0.48))


@pytest.mark.parametrize("head", ["gaussian", "squashed_gaussian"])
def test_densities_match_torchs(head):
    decision = sampled(constant_policy(head, [0.1], BOX, log_std=[-2.0]))
    theirs = torch.distributions.Normal(0.1, float(np.exp(-2)))
    if head == "squashed_gaussian":
        theirs = torch.distributions.TransformedDistribution(
            theirs, torch.distributions.TanhTransform()
        )
    wanted = theirs.log_prob(torch.from_numpy(decision.actions[:, 0]))
    np.testing.assert_allclose(decision.log_probabilities, wanted.numpy(), atol=1e-4)


def test_an_onnx_model_that_acts_otherwise_is_refused():
    ours, other = (constant_policy("deterministic", [x], BOX) for x in (0.1, 0.2))
    with pytest.raises(RunError, match="differ"):
        verify(as_onnx(other), ours)


def test_one_observation_without_its_batch_axis_is_explained():
    with pytest.raises(ValueError, match=r"observation\[None\]"):
        constant_policy("deterministic", [0.1], BOX).act(np.zeros(1))


@pytest.mark.parametrize("space", ["small_image", "nested_image", "grid"])
def test_a_picture_of_any_size_and_range_reaches_the_network_from_0_to_1(tmp_path, space):
    config, policy = trained([*SHOWN, *PPO, f"env.kwargs.space={space}"], 64, tmp_path)
    with closing(make_batch(config.env, 8)) as env:
        inputs = policy.preprocessing.stack(env.reset(seed=0)[0], None, None)
    assert (inputs.min(), inputs.max() / (255 if inputs.dtype == np.uint8 else 1)) == (0, 1)
