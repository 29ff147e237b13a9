"""Every benchmark: python -m benchmarks [--quick] [--ptm PATH] [--analoggym FOLDER]
[--cities FOLDER] [--peers PYTHON]
"""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.measure import QUICK
from benchmarks.page import MODULES
from orchestrator.support.machine import cores


def fails(module: str) -> bool:
    command = [sys.executable, "-m", f"benchmarks.{module}", *sys.argv[1:]]
    held = subprocess.PIPE if QUICK else None
    done = subprocess.run(command, stdout=held, stderr=subprocess.STDOUT, text=True)
    print(done.stdout or "", end="", flush=True)
    return done.returncode != 0


began = time.monotonic()
# A quick run's times are not kept, so its modules may share the machine.
with ThreadPoolExecutor(cores() if QUICK else 1) as pool:
    failed = [name for name, bad in zip(MODULES, pool.map(fails, MODULES), strict=True) if bad]
print(f"\nThat took {(time.monotonic() - began) / 60:.1f} minutes.")
sys.exit(f"These failed: {', '.join(failed)}." if failed else 0)
