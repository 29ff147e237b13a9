"""For a plugin's command: reading its words, and opening a run."""

from orchestrator.cli.options import Options as Options
from orchestrator.cli.options import PolicyOptions as PolicyOptions
from orchestrator.cli.options import changes_env as changes_env
from orchestrator.cli.options import read_options as read_options
from orchestrator.cli.verbs.train import import_policy as import_policy
from orchestrator.config.compose import compose_config as compose_config
from orchestrator.policy.storage import read_policies as read_policies
from orchestrator.policy.storage import read_policy as read_policy
from orchestrator.runs.checkpoints import Checkpoints as Checkpoints
from orchestrator.runs.folder import Run as Run
from orchestrator.runs.folder import find_run as find_run
from orchestrator.runs.loading import load_config as load_config
from orchestrator.runs.overwriting import check_out as check_out
from orchestrator.runs.overwriting import refuse_to_overwrite as refuse_to_overwrite
from orchestrator.support.terminal import command as command
