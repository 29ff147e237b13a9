"""Compares groups of runs that differ only in seed. It reads run folders, never MLflow."""

from orchestrator.compare.report import report_sweep

__all__ = ["report_sweep"]
