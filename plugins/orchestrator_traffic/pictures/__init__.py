"""Pictures of recorded episodes. None needs a display."""
