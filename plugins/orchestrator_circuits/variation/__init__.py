"""Mismatch and process variation: what they do to the specs, and the yield."""
