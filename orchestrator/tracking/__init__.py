"""The only code that knows MLflow.

A run writes to its folder alone. A second process mirrors the folder into MLflow, so training
neither waits for MLflow's slow import nor stops when a server goes away.
"""
