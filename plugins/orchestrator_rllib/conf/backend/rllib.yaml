_target_: orchestrator_rllib.backend.RLlib
