"""`backend=numba` beside NumPy and beside SB3. The conformance suite has the rest."""

import os
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import torch
from harness import WALK, assert_resumes_and_exports, small_run
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator import Experience, GroupJob, load_policy
from orchestrator.config.compose import compose_config
from orchestrator.envs.training import TrainingEnv
from orchestrator.policy.inference import ACTIVATIONS
from orchestrator.training.state import TrainingState
from orchestrator_numba.actions import outputs_of
from orchestrator_numba.activations import NAMES
from orchestrator_numba.agent import Agent
from orchestrator_numba.dense import Dense

pytestmark = pytest.mark.usefixtures("untracked")
BOX = [*WALK, "env.kwargs.continuous=true"]
LOCKS = ["env=gym", "env.id=sample_masks:Locks", "env.action_mask=true"]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.integers(1, 70), min_size=2, max_size=4),
    st.integers(1, 140),
    st.sampled_from(NAMES),
    st.sampled_from([0.01, 1, 100]),
)
def test_any_layers_give_what_numpy_gives_in_any_batch(sizes, rows, activation, scale):
    net, rng = Dense.sized(sizes, activation), np.random.default_rng(0)
    right = inputs = scale * rng.standard_normal((rows, sizes[0]), np.float32)
    for index, (weight, bias) in enumerate(net.arrays()):
        weight[...] = rng.normal(size=weight.shape) / weight.shape[1] ** 0.5
        bias[...] = rng.normal(size=len(bias))
        right = ACTIVATIONS[activation if index else "none"](right) @ weight.T.astype(float) + bias
    ours, last = np.empty((rows, sizes[-1]), np.float32), np.empty((1, sizes[-1]), np.float32)
    outputs_of(net, inputs, np.arange(rows), ours)
    np.testing.assert_allclose(ours, right, rtol=1e-5, atol=1e-5 * max(scale, 1))
    outputs_of(net, inputs[-1:], np.arange(1), last)
    np.testing.assert_allclose(last[0], ours[-1], rtol=1e-5, atol=1e-5 * max(scale, 1))


def pair(*words, rows=150):
    """Both backends with the same weights, and experience from a policy that is somewhat off."""
    words = "algo=ppo", "algo.entropy_coefficient=0.05", f"algo.minibatch_size={rows}", *words
    ours, theirs = (compose_config([*words, f"backend={name}"]) for name in ("numba", "sb3"))
    with closing(TrainingEnv(ours)) as env:
        spaces = env.spaces
    agent, rng = Agent(ours, spaces, None), np.random.default_rng(0)
    for weight, bias in (*agent.actor.arrays(), *agent.critic.arrays()):
        weight += rng.normal(0, 0.1, weight.shape)
        bias += rng.normal(0, 0.1, bias.shape)
    agent.log_std += rng.normal(0, 0.3, agent.log_std.shape)
    seen = rng.standard_normal((rows, *spaces.observation.shape), np.float32)
    if size := spaces.mask_size:
        seen[:, -size:] = rng.random((rows, size)) < 0.6
        seen[:, [-size, -1]] = 1
    actions, logs, values = agent.act(seen, seen)
    drift, advantages = rng.normal(0, [[0.2], [2]], (2, rows)).astype(np.float32)
    experience = Experience(seen, seen, actions, logs + drift, values, advantages)
    return (
        agent,
        theirs.backend.build_group(GroupJob(theirs, spaces, 1, agent.network())),
        experience,
    )


def linears(policy):
    dense = policy.mlp_extractor
    modules = *dense.policy_net, policy.action_net, *dense.value_net, policy.value_net
    return [each for each in modules if isinstance(each, torch.nn.Linear)]


@pytest.mark.parametrize(
    "words",
    [
        *([*BOX, f"algo.activation={name}"] for name in NAMES),
        [*WALK, "algo.hidden_sizes=[23,9,40]", "algo.critic_hidden_sizes=[17]"],
        [*WALK, "algo.hidden_sizes=[]"],
        LOCKS,
        [*LOCKS, "env.kwargs.counts=[3,4]"],
    ],
    ids=lambda words: words[-1],
)
def test_on_one_minibatch_the_losses_and_gradients_are_sb3s(words):
    agent, sb3, experience = pair(*words, "algo.epochs=1", "algo.max_grad_norm=1e9")
    assert agent.learn(experience, 0) == pytest.approx(sb3.learn(experience, 0), rel=2e-5, abs=1e-6)
    policy = sb3._model.sb3.policy
    ours = [x for net in (agent.actor, agent.critic) for layer in net.arrays(1) for x in layer]
    theirs = [x.grad for layer in linears(policy) for x in (layer.weight, layer.bias)]
    if len(agent.log_std):
        ours.append(
            agent.actor.memory[agent.actor.size + agent.actor.extra :][: len(agent.log_std)]
        )
        theirs.append(policy.log_std.grad)
    for own, gradient in zip(ours, theirs, strict=True):
        largest = float(gradient.abs().max())
        assert largest > 1e-4
        np.testing.assert_allclose(own, gradient, rtol=0, atol=2e-5 * largest + 1e-7)


@pytest.mark.parametrize("more", ["algo.learning_rate=[0.01,0]", "algo.kl_stop=0.016"])
def test_clipping_adam_schedules_and_the_early_stop_are_sb3s(more):
    agent, sb3, experience = pair(
        *BOX, "algo.epochs=12", "algo.max_grad_norm=0.3", "algo.learning_rate=0.01", more
    )
    before = agent.network()
    assert agent.learn(experience, 0.5) == pytest.approx(sb3.learn(experience, 0.5), rel=1e-3)
    layers = (each.named_layers() for each in (before, agent.network(), sb3.network()))
    for (_, old), (_, ours), (_, theirs) in zip(*layers, strict=True):
        np.testing.assert_allclose(ours.weight, theirs.weight, rtol=0, atol=1e-4)
        np.testing.assert_allclose(ours.bias, theirs.bias, rtol=0, atol=1e-4)
        assert np.abs(ours.bias - old.bias).max() > 1e-3
    assert (agent._updates < 12) == ("kl_stop" in more)


@pytest.mark.parametrize("words", [BOX, [*LOCKS, "env.kwargs.counts=[3,4]"]], ids=["box", "masked"])
def test_actions_are_drawn_by_their_probability(words):
    agent, sb3, experience = pair(*words)
    seen = experience.observations[:1].repeat(40_000, axis=0)
    (ours, logs, values), theirs = agent.act(seen, seen), sb3.act(seen, seen)
    for moment in (np.mean, np.std):
        np.testing.assert_allclose(moment(ours, axis=0), moment(theirs[0], axis=0), atol=0.04)
    with torch.no_grad():
        right = sb3._model.sb3.policy.evaluate_actions(torch.tensor(seen), torch.tensor(ours))
    np.testing.assert_allclose([values, logs], [right[0][:, 0], right[1]], atol=1e-4)


@pytest.mark.parametrize("more", [[], ["algo.kl_stop=0.002"]], ids=["whole", "stopped early"])
def test_two_threads_give_the_same_weights_as_one(more, monkeypatch):
    def trained(threads):
        words = "backend=numba", f"backend.threads={threads}", "algo.minibatch_size=100", *more
        with closing(
            TrainingState(compose_config([*BOX, "algo=ppo", *words]), None, False)
        ) as state:
            losses = [state.trainer.step() for _ in range(3)]
            agent = state.trainer._agent
            return losses, *(
                net.memory[: net.size].tobytes() for net in (agent.actor, agent.critic)
            )

    alone, used = trained(1), []
    helper = sys.modules[Agent.__module__]._helper
    monkeypatch.setattr("orchestrator_numba.agent._helper", lambda: used.append(1) or helper())
    assert trained(2) == alone and used


def test_masks_and_groups_resume_and_export(cli):
    words = "env=pettingzoo", "env.id=sample_masks:Crew", "env.action_mask=true"
    assert_resumes_and_exports(cli, *words, *small_run("numba", "ppo"))
    cli("rollout", "run=whole", "episodes=3")


def test_a_centralized_critic_reads_the_state_after_the_mask():
    config = compose_config([*LOCKS, "algo=ppo", "backend=numba", "algo.learning_rate=0.01"])
    with closing(TrainingEnv(config)) as env:
        agent = Agent(config, replace(env.spaces, state_size=1), None)
        seen = np.ones((256, *env.spaces.observation.shape), np.float32)
    state = np.linspace(-1, 1, 256, dtype=np.float32)
    whole = np.column_stack([seen, state])
    for _ in range(10):
        actions, logs, values = agent.act(seen, whole)
        agent.learn(Experience(seen, whole, actions, logs, values, state - values), 0)
    np.testing.assert_allclose(agent.values(whole), state, atol=0.15)


def test_it_starts_from_sb3s_policy_and_the_other_way_round(cli):
    words = *BOX, "train.steps=48", "train.test=false"
    cli(*words, *small_run("sb3", "ppo"), "name=a")
    for source, name, backend in (("a", "b", "numba"), ("b", "c", "sb3")):
        frozen = "algo.learning_rate=0", f"train.init_from={source}", f"name={name}"
        cli(*words, *small_run(backend, "ppo"), *frozen)
    seen = np.ones((1, 3), np.float32)
    first, last = (load_policy(name, "last").act(seen) for name in "ac")
    for name in ("actions", "log_probabilities", "values"):
        np.testing.assert_array_equal(getattr(first, name), getattr(last, name))


@pytest.mark.parametrize(
    "word",
    [
        "algo=dqn",
        "algo.memory=lstm",
        "env.kwargs.image=true",
        "+backend.options.x=1",
        "device=cuda",
    ],
)
def test_what_it_cannot_do_is_refused_naming_sb3(cli, word):
    assert "backend=sb3" in cli(*LOCKS, "backend=numba", "algo=ppo", word, code=2).stderr


def test_it_trains_without_torch(tmp_path):
    script = """
import sys
from orchestrator.config.compose import compose_config
from orchestrator.training.state import TrainingState
TrainingState(compose_config(["env=cartpole", "backend=numba"]), None, False).trainer.step()
assert "torch" not in sys.modules"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_the_first_run_finds_its_kernels_compiled_by_a_helper(tmp_path):
    script = (
        "from orchestrator_numba import actions, epochs; import orchestrator; "
        "orchestrator.train(['backend=numba', 'train.steps=1', 'train.test=false']); "
        "print([len(x.stats.cache_misses) for x in (epochs.run_epoch, actions.draw)])"
    )
    cold = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "OMP_NUM_THREADS": "2"}
    said = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=cold, text=True
    )
    assert said.splitlines()[-1] == "[0, 0]"
