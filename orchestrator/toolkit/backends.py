"""For a backend's trainer. It imports Gymnasium."""

from orchestrator.envs.masks import allowed_choices as allowed_choices
from orchestrator.envs.spaces import training_spaces as training_spaces
from orchestrator.envs.training import TrainingEnv as TrainingEnv
from orchestrator.policy.layout import Layout as Layout
from orchestrator.policy.preprocessing import Moments as Moments
from orchestrator.policy.preprocessing import Statistics as Statistics
from orchestrator.policy.torch_bridge import TORCH_ACTIVATIONS as TORCH_ACTIVATIONS
from orchestrator.policy.torch_bridge import TorchBridge as TorchBridge
from orchestrator.policy.torch_state import prepare_torch as prepare_torch
from orchestrator.policy.torch_state import read_torch_state as read_torch_state
from orchestrator.policy.torch_state import write_torch_state as write_torch_state
from orchestrator.support.pickling import Format1Unpickler as Format1Unpickler
from orchestrator.support.pickling import without_underscores as without_underscores
from orchestrator.training.added_state import AddedState as AddedState
from orchestrator.training.noise import ActionNoise as ActionNoise
from orchestrator.training.stored_replay import UNNORMALISED as UNNORMALISED
from orchestrator.training.stored_replay import unnormalise as unnormalise
