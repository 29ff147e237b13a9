"""Steps a second of other fast PPOs, with SB3's default settings: python peers.py NAME ID SEED

It runs in an environment of its own, which has `sbx-rl` and `rltools[mkl]`.
"""

import sys
import time

import gymnasium as gym

ROLLOUT, ROLLOUTS = 2048, 10


def sbx(env_id: str, seed: int) -> float:
    from sbx import PPO

    model = PPO("MlpPolicy", env_id, seed=seed).learn(ROLLOUT)
    began = time.perf_counter()
    model.learn(ROLLOUTS * ROLLOUT, reset_num_timesteps=False)
    return time.perf_counter() - began


def rltools(env_id: str, seed: int) -> float:
    from rltools import PPO

    state = PPO(
        lambda: gym.wrappers.RescaleAction(gym.make(env_id), -1, 1),
        enable_evaluation=False,
        ACTION_ENTROPY_COEFFICIENT=0.0,
        ACTOR_ACTIVATION_FUNCTION="FAST_TANH",
        CRITIC_ACTIVATION_FUNCTION="FAST_TANH",
        EPISODE_STEP_LIMIT=200,
        N_ENVIRONMENTS=1,
        ON_POLICY_RUNNER_STEPS_PER_ENV=ROLLOUT,
        OPTIMIZER_ALPHA=3e-4,
        STEP_LIMIT=ROLLOUTS + 2,
    ).State(seed)
    state.step()
    began = time.perf_counter()
    for _ in range(ROLLOUTS):
        state.step()
    return time.perf_counter() - began


if __name__ == "__main__":
    name, env_id, seed = sys.argv[1:]
    print(ROLLOUTS * ROLLOUT / {"sbx": sbx, "rltools": rltools}[name](env_id, int(seed)))
