import numpy as np
import pytest
from sample_teams import Market

from orchestrator import Decision, UserError, load_policy, load_trajectories, rollout
from orchestrator.support.nests import each_array

MARKET = ["env=pettingzoo", "env.id=sample_teams:Market", "env.kwargs.guests=6"]


def assert_same(ours, theirs):
    for one, other in zip(ours, theirs, strict=True):
        each_array(np.testing.assert_array_equal, vars(one), vars(other))


def test_each_agents_trajectory_is_what_the_plain_env_gives_for_its_actions():
    played = rollout(settings=[*MARKET, "env.num_envs=2"], episodes=3, seed=5, policy="random")
    assert [(each.episode, each.group, each.slot) for each in played] == [
        (episode, group, slot)
        for episode in (5, 6, 7)
        for group, slots in (("clerk", 2), ("guest", 6))
        for slot in range(slots)
    ]
    for episode in (5, 6, 7):
        agents = {f"{x.group}_{x.slot}": x for x in played if x.episode == episode}
        env = Market(guests=6)
        seen, _ = env.reset(seed=episode)
        for step in range(12):
            rows = {agent: step - agents[agent].start for agent in env.agents}
            assert all(agents[a].observations[row] == seen[a] for a, row in rows.items())
            actions = {agent: agents[agent].actions[row] for agent, row in rows.items()}
            seen, rewards, ended, cut, _ = env.step(actions)
            for agent, row in rows.items():
                own = agents[agent]
                assert (own.raw_rewards[row], own.observations[row + 1]) == (
                    rewards[agent],
                    seen[agent],
                )
                is_last = row == len(own) - 1
                assert (is_last and own.terminated, is_last and own.truncated) == (
                    ended[agent],
                    cut[agent],
                )


def test_the_size_of_the_batch_changes_nothing_and_a_file_holds_it_all(cli):
    said = cli(
        "rollout", *MARKET, "env.num_envs=3", "policy=random", "episodes=4", "out=a.npz"
    ).stdout
    assert [line.split()[:2] for line in said.splitlines()[2:4]] == [
        ["clerk", "8"],
        ["guest", "24"],
    ]
    alone = rollout(settings=[*MARKET, "env.num_envs=1"], episodes=4, policy="random")
    assert_same(load_trajectories("a.npz"), alone)


def test_a_callable_keeps_a_state_for_each_agent():
    def count(observation, state):
        steps = (state or 0) + 1
        return Decision(np.float32([0]), 0.0, steps, steps)

    played = rollout(settings=MARKET, episodes=10, policy=count, group="guest")
    assert {each.group for each in played} == {"guest"}
    assert [each.values.tolist() for each in played] == ([[1, 2, 3]] * 5 + [[1]]) * 10


def test_a_runs_policies_act_for_their_groups(cli, untracked):
    small = "train.steps=40", "algo.rollout_steps=5", "train.test=false", "env.validation_cases=1"
    cli(*MARKET, *small, "backend=rllib", "groups.guest.algo.reward_scale=3")
    for each in rollout("latest", episodes=2):
        policy = load_policy("latest", group=each.group)
        np.testing.assert_array_equal(each.actions, policy.act(each.observations[:-1]).actions)
        assert (each.rewards == each.raw_rewards * (3 if each.group == "guest" else 1)).all()
    with pytest.raises(UserError, match="other spaces"):
        rollout("latest", policy=policy)


def test_a_minari_dataset_holds_one_group(cli):
    import minari

    words = "rollout", *MARKET, "policy=random", "episodes=2", "out=market-v0"
    assert "group=clerk|guest" in cli(*words, code=2).stderr
    assert "Did you mean 'clerk'" in cli(*words, "group=clerks", code=2).stderr
    cli(*words, "group=clerk")
    assert minari.MinariDataset("market-v0/data").total_steps == 2 * 2 * 12


def test_a_pettingzoo_env_is_filmed_if_it_can_render(cli):
    import imageio.v3 as images

    words = "policy=random", "max_steps=3", "out=a.gif"
    assert "render_mode is None" in cli("rollout", *MARKET, *words, code=2).stderr
    cli("rollout", "env=pettingzoo", "env.id=sisl/pursuit-v6", *words)
    assert len(images.imread("a.gif", index=None)) == 4
