"""Targets: the named sets, those that users give, and when a design meets one."""
