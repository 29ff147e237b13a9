_target_: orchestrator.sweeps.search.Search
n_trials: 20
seeds: 1 # runs per trial, whose validation scores are averaged
n_startup_trials: 5 # random trials before TPE and pruning begin
prune: true
