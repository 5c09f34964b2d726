"""Write a command's time and peak memory. A child inherits its parent's peak RSS, so this launcher is minimal."""

import json
import os
import sys
import time
from pathlib import Path

start_time = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
measurement = {
    "seconds": round(time.perf_counter() - start_time, 2),
    "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 2),
    "peak_mb": usage.ru_maxrss // (2**20 if sys.platform == "darwin" else 2**10),
}
Path("measured.json").write_text(json.dumps(measurement))
sys.exit(os.waitstatus_to_exitcode(status))
