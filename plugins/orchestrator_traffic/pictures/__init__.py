"""Records episodes, stores them and draws them. Nothing here needs a display."""
