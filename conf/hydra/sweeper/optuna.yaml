# A search with Optuna's TPE. docs/sweeps.md has its keys.
params: null
