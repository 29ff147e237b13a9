"""Our tags in MLflow, and the form that it wants of any key."""

import re

UID = "orchestrator.uid"
"""Of the run's folder. Its copies have the same."""
FOLDER = "orchestrator.folder"
COPY_OF = "orchestrator.copy_of"
STATUS = "orchestrator.status"
CHECKSUM = "orchestrator.checksum"
"""Of a logged model's policy."""
DESCRIPTION = "mlflow.note.content"
OF_THE_TEST = ("test/", "baseline/")
"""These metrics hold only while the run stands as it was tested."""


def as_key(name: str) -> str:
    """MLflow takes few characters in a key, and none that reads as a path out of its folder."""
    parts = re.sub(r"[^\w\-. /]", "_", name).split("/")
    return "/".join(part if part.strip(".") else "_" for part in parts)[:250]
