"""`ngspice -b` on a user's own text, as the judge of what we say."""

import os
import re
import subprocess
import tempfile
from pathlib import Path


def plain(text, settings=""):
    """Every `name = number` that it prints. Where a name comes twice, the first counts.

    ngspice 39 does not fill in `$PDK_ROOT` itself.
    """
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "plain.cir").write_text(os.path.expandvars(text) if "$PDK" in text else text)
        Path(folder, ".spiceinit").write_text(f"* settings\n{settings}\n")
        said = subprocess.run(
            ["ngspice", "-b", "plain.cir"], cwd=folder, capture_output=True, text=True
        ).stdout
    found = re.findall(r"^(\w+) *= *([-+.\deE]+)(?:\s|$)", said, re.M)
    return {name: float(x) for name, x in reversed(found) if not name.startswith("sized_")}
