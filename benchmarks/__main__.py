"""Every benchmark, one after the other: python -m benchmarks [--ptm PATH]"""

import subprocess
import sys

for name in ("opamp", "simulator", "learning", "speed", "robustness", "scale"):
    options = sys.argv[1:] if name in ("opamp", "simulator") else []
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *options], check=True)
