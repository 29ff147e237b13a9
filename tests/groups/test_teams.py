import shutil

import numpy as np
import pytest
from harness import final_weights, result
from pettingzoo.test import parallel_api_test
from sample_teams import Market

from orchestrator import as_pettingzoo, load_policy
from orchestrator.runs.journal import read_points, series

pytestmark = pytest.mark.usefixtures("untracked")
SMALL = ["env.test_cases=10", "env.validation_cases=4", "algo.hidden_sizes=[16]", "algo.epochs=4"]
# Rollouts of 5 end on every step of an episode in turn, so on each arrival and departure too.
SMALL += ["algo.rollout_steps=5", "algo.gamma=0.5", "algo.learning_rate=0.02", "env=pettingzoo"]
MARKET = [*SMALL, "env.id=sample_teams:Market", "train.steps=1200", "train.checkpoint_every=600"]
TEAMS = [*MARKET, "backend=rllib"]
CLERKS = [*MARKET, "env.kwargs.guests=0"]
BY_DQN = [word for word in CLERKS if "epochs" not in word] + ["algo=dqn", "algo.learning_starts=80"]
BY_DQN += ["algo.target_update_every=40", "algo.updates_per_step=0.1", "algo.buffer_size=300"]
SIGNS = np.float32([[-1], [1]])


def weights(run, group):
    policy = load_policy(run, "last", group=group)
    return [layer.weight.tolist() for layer in policy.network.actor]


def test_groups_with_their_own_spaces_and_settings_learn_together(cli, tmp_path):
    words = "groups.guest.algo.hidden_sizes=[8,8]", "groups.guest.algo.kl_penalty_target=0.05"
    said = cli(*TEAMS, *words, "env.log_info=[crowd]", "name=both").stdout
    run = tmp_path / "outputs/runs/both"
    scores = result(run)["test"]["default"]
    assert (scores["return_clerk"], scores["return_guest"], scores["return"]) == (24, 15, 39)
    assert "return_guest" in said
    keys = {key for point in read_points(run)[0] for key in point["metrics"]}
    assert {"loss/clerk/policy", "loss/guest/value", "train/return_guest"} <= keys
    assert {"train/info/crowd", "validation/default/return_clerk"} <= keys
    assert [len(layer) for layer in weights(run, "guest")] == [8, 8, 1]
    assert load_policy(run, group="clerk").act(SIGNS).actions.tolist() == [0, 1]
    assert "39" in cli("evaluate", "run=both").stdout
    assert "group=clerk|guest" in cli("export", "run=both", code=2).stderr
    assert "guest.onnx" in cli("export", "run=both", "group=guest").stdout


def test_sb3_trains_a_group_and_rllib_holds_it_frozen(cli, tmp_path):
    cli(*CLERKS, "env.wrappers.frame_stack=2", "name=clerks")
    runs = tmp_path / "outputs/runs"
    assert result(runs / "clerks")["test"]["default"]["return"] == 24
    taught = weights(runs / "clerks", None)
    cli(*TEAMS, "groups.clerk.init_from=latest", "groups.clerk.frozen=true", "name=held")
    shutil.rmtree(runs / "clerks")
    cli("resume", "run=held", "train.steps=1400")
    assert weights(runs / "held", "clerk") == taught
    assert result(runs / "held")["test"]["default"]["return"] == 39
    thawed = *TEAMS, "groups.clerk.init_from=held", "train.steps=40"
    assert "frame_stack=2" in cli(*thawed, code=2).stderr
    cli(*thawed, "env.wrappers.frame_stack=2")


def test_a_group_starts_from_another_runs_actor_under_a_new_critic(cli, tmp_path):
    cli(*CLERKS, "name=clerks")
    words = "groups.clerk.init_from=clerks", "groups.clerk.centralized_critic=true"
    cli(*TEAMS, *words, "train.steps=40", "algo.learning_rate=1e-9", "name=next")
    runs = tmp_path / "outputs/runs"
    before, after = (load_policy(runs / name, group="clerk") for name in ("clerks", "next"))
    assert after.network.actor[0].weight == pytest.approx(before.network.actor[0].weight, abs=1e-6)
    assert np.isnan(after.act(SIGNS).values).all()
    said = cli(*TEAMS, *words, "algo.hidden_sizes=[4]", code=2).stderr
    assert "groups.clerk.algo.hidden_sizes=[16]" in said


def test_only_the_centralized_critic_foresees_what_the_state_tells(cli, tmp_path):
    words = "env.kwargs.tip=3", "algo.gamma=0", "groups.clerk.centralized_critic=true"
    cli(*TEAMS, *words, "name=tips")
    points = read_points(tmp_path / "outputs/runs/tips")[0]
    clerk, guest = (
        np.mean([x for _, x in series(points, f"loss/{group}/value")[-8:]])
        for group in ("clerk", "guest")
    )
    assert clerk < 1
    assert guest > 7  # the tip's variance is 9


def test_an_agent_is_bootstrapped_when_it_is_cut_short_and_not_when_it_ends(cli):
    words = "env.id=sample_teams:Exits", "env.wrappers.max_episode_steps=2", "backend=rllib"
    cli(*SMALL, *words, "train.steps=1600", "train.checkpoint_every=1600")
    for group, wanted in (("done", 1), ("cut", 2), ("stays", 2)):
        (value,) = load_policy("latest", group=group).act(SIGNS[1:]).values
        assert value == pytest.approx(wanted, abs=0.1)


@pytest.mark.parametrize("backend", ["sb3", "rllib"])
def test_dqn_finds_the_values_of_agents_that_end_and_of_those_cut_short(cli, backend):
    words = [word for word in BY_DQN if "kwargs" not in word and "env.id" not in word]
    exits = "env.id=sample_teams:Exits", "env.wrappers.max_episode_steps=2", "algo.epsilon=1"
    cli(*words, *exits, f"backend={backend}")
    for group, wanted in (("done", 1), ("cut", 2), ("stays", 2)):
        (value,) = load_policy("latest", "last", group=group).act(SIGNS[1:]).values
        assert value == pytest.approx(wanted, abs=0.1)


@pytest.mark.parametrize("words", [BY_DQN, [*BY_DQN, "backend=rllib"], CLERKS])
def test_a_split_group_learns_a_policy_for_each_slot(cli, tmp_path, words):
    sizes = "groups.clerk.algo.hidden_sizes=[8]", "groups.clerk_1.algo.hidden_sizes=[12]"
    cli(*words, "groups.clerk.split=true", *sizes, "name=apart")
    run = tmp_path / "outputs/runs/apart"
    scores = result(run)["test"]["default"]
    assert (scores["return_clerk_0"], scores["return_clerk_1"]) == (12, 12)
    assert [len(weights(run, f"clerk_{slot}")[0]) for slot in (0, 1)] == [8, 12]
    assert "24" in cli("evaluate", "run=apart").stdout


def test_the_parts_of_a_split_group_start_from_its_shared_policy(cli, tmp_path):
    cli(*CLERKS, "name=shared")
    words = "groups.clerk.split=true", "groups.clerk.init_from=shared", "groups.clerk_0.frozen=true"
    cli(*CLERKS, *words, "train.steps=40", "name=apart")
    taught = load_policy("shared").network.actor[0].weight
    held, moved = (load_policy("apart", group=f"clerk_{x}").network.actor[0].weight for x in (0, 1))
    assert (held == taught).all()
    assert 0 < abs(moved - taught).max() < 0.2


@pytest.mark.parametrize(
    "words",
    [
        CLERKS,
        [*TEAMS, "groups.guest.centralized_critic=true"],
        [*BY_DQN, "groups.clerk.split=true", "algo.epsilon=0.3"],
    ],
)
def test_a_resumed_run_ends_as_one_that_went_straight(cli, tmp_path, words):
    wrappers = ("frame_stack=2", "normalize_observation=true", "normalize_reward=true")
    words = [*words, *(f"env.wrappers.{x}" for x in wrappers), "algo.learning_rate=0.001"]
    cli(*words, "train.steps=400", "name=straight")
    cli(*words, "train.steps=200", "name=halves")
    cli("resume", "run=halves", "train.steps=400")
    runs = tmp_path / "outputs/runs"
    assert final_weights(runs / "halves") == final_weights(runs / "straight")


@pytest.mark.parametrize("name", ["sisl/pursuit-v6", "pettingzoo.sisl.pursuit_v6"])
def test_one_of_pettingzoos_own_envs_trains(cli, tmp_path, name):
    words = f"env.id={name}", "env.kwargs.max_cycles=5", "env.num_envs=2"
    cli(*SMALL, *words, "train.steps=20", "env.test_cases=2", "name=pursuit")
    assert "return_pursuer" in result(tmp_path / "outputs/runs/pursuit")["test"]["default"]


@pytest.mark.parametrize(
    ("words", "wanted"),
    [
        (["groups.guest_0.frozen=false"], "Did you mean 'guest'"),
        (["backend=sb3", "env.kwargs.guests=0", "groups.clerk.centralized_critic=true"], "=rllib"),
        (["groups.guests.frozen=false"], "Did you mean 'guest'"),
        (["groups.guest.algo.gama=0.9"], "groups.guest.algo.gamma"),
        (["groups.guest.algo.gamma=2"], "groups.guest.algo.gamma=2"),
        (["groups.guest.algo.rollout_steps=7"], "share one rollout"),
        (["groups.guest.algo.kl_stop=0.1"], "kl_penalty_target"),
        (["groups.guest.frozen=true"], "groups.guest.init_from=RUN"),
        (["backend.workers=1"], "one process"),
        (["env.workers=1"], "one process"),
        (["env.wrappers.sticky_actions=0.1"], "Leave the others out"),
        (["env.members.all=['*']"], "same spaces"),
        (["env.kwargs.guest=1"], "env.kwargs.guests"),
        (["env.objective=return_cleric"], "return_clerk"),
        (["env.id=sample_envs:Walk"], "ParallelEnv"),
        (["env.id=sample_teams:Misshapen"], "shape (2,)"),
    ],
)
def test_what_cannot_be_done_is_refused_before_a_run_is_made(cli, tmp_path, words, wanted):
    assert wanted in cli(*TEAMS, *words, code=2).stderr
    assert not (tmp_path / "outputs/runs").exists()


def test_groups_need_ppo_or_dqn_and_an_env_that_has_them(cli):
    words = "env=pettingzoo", "env.id=sample_teams:Market"
    assert "algo=ppo or dqn" in cli(*words, "algo=a2c", code=2).stderr
    assert "no groups" in cli("env=cartpole", "groups.a.frozen=false", code=2).stderr
    assert "No faults" in cli("check", *words, "steps=30").stdout


def test_scenes_as_a_pettingzoo_env_play_as_the_env_that_they_wrap():
    ours, theirs = as_pettingzoo(["env=pettingzoo", "env.id=sample_teams:Market"]), Market()
    parallel_api_test(ours, num_cycles=30)
    assert ours.reset(seed=3)[0] == theirs.reset(seed=3)[0]
    while theirs.agents:
        assert sorted(ours.agents) == sorted(theirs.agents)
        actions = {agent: theirs.action_space(agent).sample() for agent in theirs.agents}
        assert ours.step(actions)[:4] == theirs.step(actions)[:4]
    assert not ours.agents
