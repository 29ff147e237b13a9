"""From a task's env to the batch that is trained and evaluated on."""
