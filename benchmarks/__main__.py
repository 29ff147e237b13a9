"""Every benchmark, one after the other: python -m benchmarks [--quick] [--ptm PATH]"""

import subprocess
import sys

from benchmarks.page import MODULES

command = [sys.executable, "-m"]
failed = [m for m in MODULES if subprocess.call([*command, f"benchmarks.{m}", *sys.argv[1:]])]
sys.exit(f"These failed: {', '.join(failed)}." if failed else 0)
