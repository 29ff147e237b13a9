"""Models as SB3 saves them, in and out."""
