from contextlib import nullcontext

import pytest

from orchestrator.cli import main

SHORT = ["train.steps=512", "train.checkpoint_every=512", "train.test=false", "env.num_envs=4"]
RUNS = {
    "cartpole": ["env=cartpole", "env.wrappers.frame_stack=3"],
    "kelly": [
        *("env=gym", "env.id=kelly:CoinFlip", "algo.reward_scale=2"),
        *("env.wrappers.normalize_observation=true", "env.wrappers.normalize_reward=true"),
    ],
}


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """The folders of two short runs, by env."""
    output_dir = tmp_path_factory.mktemp("trained")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("orchestrator.training.experiment.tracked", lambda run: nullcontext())
        for name, words in RUNS.items():
            assert main([*words, *SHORT, f"name={name}", f"output_dir={output_dir}"]) == 0
    return {name: output_dir / "runs" / name for name in RUNS}
