"""One module per command. Each has a `main(words) -> exit code`; its docstring is its help."""
