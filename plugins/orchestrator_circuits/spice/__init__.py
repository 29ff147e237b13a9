"""Reading SPICE text: files, expressions and elements."""
