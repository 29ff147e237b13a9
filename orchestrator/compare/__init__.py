"""Compares groups of runs that differ only in seed. It reads run folders, never MLflow."""
