"""From command-line words to typed settings, and from typed settings to YAML and back."""
