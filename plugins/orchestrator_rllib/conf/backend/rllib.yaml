_target_: orchestrator_rllib.RLlib
