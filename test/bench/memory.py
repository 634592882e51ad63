"""Samples the private memory of a backend and of its parallel workers."""

import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from database import Database

INTERVAL_SECONDS = 0.002


def peaks_mb(work: Callable[[Database], object]) -> tuple[float, float]:
    """Run work on a new connection.  Return the backend's peak, and its largest worker's."""
    backend_mb = worker_mb = 0.0
    with Database() as db, Database() as watcher, ThreadPoolExecutor(1) as pool:
        backend = db.connection.info.backend_pid
        running = pool.submit(work, db)
        while not running.done():
            backend_mb = max(backend_mb, _private_mb(backend))
            workers = watcher.run(
                "SELECT pid FROM pg_stat_activity WHERE leader_pid = %s", values=[backend]
            )
            worker_mb = max([worker_mb, *(_private_mb(pid) for (pid,) in workers)])
            time.sleep(INTERVAL_SECONDS)
        running.result()
    return backend_mb, worker_mb


def _private_mb(pid: int) -> float:
    """A process that has just ended counts as 0."""
    try:
        status = Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return 0
    found = re.search(r"RssAnon:\s*(\d+) kB", status)
    return int(found[1]) / 1024 if found else 0
