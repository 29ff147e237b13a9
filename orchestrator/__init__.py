"""Run reinforcement-learning experiments against simulators. docs/api.md names the public API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from orchestrator.errors import UserError
from orchestrator.hooks import Verb, hookimpl
from orchestrator.task import Case, Episode, Outcome, Task

__all__ = ["Case", "Episode", "Outcome", "Task", "UserError", "Verb", "hookimpl"]
