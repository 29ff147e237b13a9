"""Our tags in MLflow, and the form that it wants of any key."""

import re

UID = "orchestrator.uid"
"""The uid of the run's folder. A copy of the folder has the same one."""
FOLDER = "orchestrator.folder"
COPY_OF = "orchestrator.copy_of"
STATUS = "orchestrator.status"
CHECKSUM = "orchestrator.checksum"
"""The checksum of a logged model's policy."""
DESCRIPTION = "mlflow.note.content"
OF_THE_TEST = ("test/", "baseline/")
"""Prefixes of the test's metrics, which no longer apply once the run trains further."""


def as_key(name: str) -> str:
    """MLflow takes few characters in a key, and none that reads as a path out of its folder."""
    parts = re.sub(r"[^\w\-. /]", "_", name).split("/")
    return "/".join(part if part.strip(".") else "_" for part in parts)[:250]
