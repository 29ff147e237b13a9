"""The command line."""

from orchestrator.cli.dispatch import main as main
