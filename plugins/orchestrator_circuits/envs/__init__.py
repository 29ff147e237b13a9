"""The sizing task, its batched env, and the ways to pose sizing to an agent."""
