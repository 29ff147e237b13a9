"""The roles that plugins fill. Read these modules first.

A `Task` (task.py) makes an env, and says what counts as doing well in it. A `MultiAgentTask`
(agents.py) does so for groups of agents. An `Algorithm` (algorithms.py) holds the settings for
learning. A `Backend` (backend.py) takes those and builds a `Trainer` (trainer.py), which turns
experience into a policy. Hooks (hooks.py) let a plugin add configs, commands and plots.
"""
