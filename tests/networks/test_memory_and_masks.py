"""`algo.memory` and `env.action_mask`. The sample envs raise at an action that they forbid."""

import numpy as np
import pytest
from harness import WALK, assert_resumes_and_exports, result, small_run
from hypothesis import given
from hypothesis import strategies as st

from orchestrator import load_policy, rollout
from orchestrator.envs.masks import allowed_choices

pytestmark = pytest.mark.usefixtures("untracked")
LOCKS = ["env=gym", "env.id=sample_masks:Locks", "env.action_mask=true"]
CREW = ["env=pettingzoo", "env.id=sample_masks:Crew", "env.action_mask=true"]
MEMORY = ["algo.memory=lstm", "algo.memory_size=8"]
STACKED = "env.wrappers.frame_stack=2 env.wrappers.normalize_observation=true"
ENCODER = "algo.encoder={_target_:sample_networks.Stateful}"


@pytest.mark.parametrize(
    ("backend", "algo", "more"),
    [
        ("sb3", "ppo", "env.kwargs.source=method env.workers=2"),
        ("sb3", "ppo", f"env.kwargs.counts=[3,4] {' '.join(MEMORY)} {STACKED} {ENCODER}"),
        ("sb3", "a2c", "env.kwargs.image=true"),
        ("sb3", "dqn", f"env.kwargs.source=observation {STACKED}"),
        ("sb3", "qrdqn", "env.kwargs.source=method"),
        ("rllib", "ppo", "env.kwargs.source=method env.kwargs.image=true"),
        ("rllib", "ppo", f"env.kwargs.counts=[3,4] {' '.join(MEMORY)} {STACKED} {ENCODER}"),
        ("rllib", "appo", "env.kwargs.source=observation"),
        ("rllib", "dqn", STACKED),
    ],
)
def test_no_forbidden_action_is_taken(cli, backend, algo, more):
    assert_resumes_and_exports(cli, *LOCKS, *small_run(backend, algo), *more.split(), steps=96)
    cli("evaluate", "run=whole", "count=3")
    cli("rollout", "run=whole", "episodes=3")


@pytest.mark.parametrize(("backend", "source"), [("sb3", "info"), ("rllib", "observation")])
def test_a_pettingzoo_env_gives_masks(cli, backend, source):
    words = *CREW, f"env.kwargs.source={source}", *small_run(backend, "ppo")
    assert_resumes_and_exports(cli, *words)
    cli("rollout", "run=whole", "episodes=3")


@pytest.mark.parametrize("backend", ["sb3", "rllib"])
def test_memory_takes_continuous_actions(cli, backend):
    words = *WALK, "env.kwargs.continuous=true", *small_run(backend, "ppo"), *MEMORY
    policy = load_policy(assert_resumes_and_exports(cli, *words))
    seen = np.ones((2, 3), np.float32)
    first = policy.act(seen)
    second = policy.act(seen, first.state, [True, False])
    assert second.actions[0] == first.actions[0] != second.actions[1]
    assert second.values[0] == first.values[0] != second.values[1]


@pytest.mark.parametrize("backend", ["sb3", "rllib"])
def test_a_task_that_needs_memory_and_masks_is_solved(cli, tmp_path, backend):
    words = """env=gym env.id=examples.own_network.envs:Doors env.kwargs.corridors=1 env.num_envs=32
        env.action_mask=true algo.memory=lstm algo.memory_size=16 algo.hidden_sizes=[] name=a
        algo.learning_rate=0.02 algo.rollout_steps=8 algo.minibatch_size=256 algo.epochs=4
        train.steps=4096 train.checkpoint_every=4096"""
    cli(*words.split(), f"backend={backend}")
    assert result(tmp_path / "outputs/runs/a")["test"]["default"]["return"] > 0.9


def test_a_policy_obeys_the_masks_that_it_is_given(cli):
    cli(*LOCKS, *small_run("sb3", "ppo"), "train.steps=24")
    policy, seen = load_policy("latest"), np.zeros((5, 1), np.float32)
    decision = policy.act(seen, masks=np.eye(5))
    assert decision.actions.tolist() == [0, 1, 2, 3, 4] and not decision.log_probabilities.any()
    for masks, expected in ((None, "Pass masks="), (np.zeros((5, 5)), "Row 0"), ([1], "shape")):
        with pytest.raises(ValueError, match=expected):
            policy.act(seen, masks=masks)
    assert "env.action_mask=true" in cli("evaluate", "env.action_mask=false", code=2).stderr


def test_random_play_and_a_users_rule_get_the_mask():
    (episode,) = rollout(episodes=1, settings=LOCKS, policy="random")
    np.testing.assert_allclose(episode.log_probabilities, np.log(0.5))
    (episode,) = rollout(episodes=1, settings=LOCKS, policy=lambda seen, mask: mask.argmax())
    assert len(episode.actions) == 7


@pytest.mark.parametrize(
    "words",
    [
        [*LOCKS, "env.kwargs.source=method"],
        [*LOCKS, "env.kwargs.source=info"],
        [*CREW, "env.kwargs.source=info"],
        [*CREW, "env.kwargs.source=observation"],
    ],
    ids=" ".join,
)
def test_an_unused_mask_is_pointed_out_and_an_empty_one_names_the_step(cli, words):
    said = cli("check", *words, "env.action_mask=false", "env.kwargs.strict=false").stderr
    assert said.count("add env.action_mask=true") == 1
    said = cli(*words, "env.kwargs.empty_at=3", code=1).stderr
    assert "After step 3 of an episode, the action mask is missing or allows no action" in said


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ([*WALK, "env.action_mask=true"], "offers no mask"),
        ([*WALK, "env.action_mask=true", "env.kwargs.continuous=true"], "is for discrete actions"),
        ([*LOCKS, "env.wrappers.sticky_actions=0.2"], "whatever the mask says"),
        ([*CREW, *MEMORY], "algo.memory is for envs with one agent"),
        ([*WALK, "algo=dqn", *MEMORY], "only for algo=ppo"),
        ([*WALK, "algo=dqn", "algo.critic_hidden_sizes=[8]"], "has one network"),
    ],
)
def test_what_cannot_work_is_refused(cli, words, expected):
    assert expected in cli(*words, code=2).stderr


@given(st.lists(st.booleans(), min_size=1, max_size=9).filter(any))
def test_random_choices_are_uniform_over_those_allowed(mask):
    count = sum(mask)
    draws = np.arange(3 * count)[:, None] / (3 * count) + 1e-9
    chosen, log_probabilities = allowed_choices(np.tile(mask, (3 * count, 1)), [len(mask)], draws)
    assert np.bincount(chosen[:, 0], minlength=len(mask)).tolist() == [3 * x for x in mask]
    np.testing.assert_allclose(log_probabilities, -np.log(count))
