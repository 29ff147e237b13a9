_target_: orchestrator.sweeps.processes.Processes
n_jobs: null # jobs at once; by default one per core
