"""Training for a `MultiAgentTask`. The core plays the scenes, and a backend learns from them."""
