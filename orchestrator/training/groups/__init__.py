"""Training and scoring for a `MultiAgentTask`. The core plays the scenes; a backend learns."""
