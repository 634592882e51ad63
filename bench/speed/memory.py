"""Samples the private memory of a backend and of its parallel workers."""

import re
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from database import Database
from speed import server
from speed.report import Target
from speed.timing import Outcome

INTERVAL_SECONDS = 0.002
SLACK_MB = 64


@dataclass(frozen=True)
class Peaks:
    outcome: Outcome
    backend_mb: float
    worker_mb: float  # of the largest worker
    work_mem_mb: float


def bounded(work: str, peaks: Peaks) -> Target:
    limit_mb = peaks.work_mem_mb + SLACK_MB
    worker = f"largest worker {peaks.worker_mb:.0f} MB" if peaks.worker_mb else "no worker seen"
    return Target(
        work,
        f"Each process within `cknn.work_mem` + {SLACK_MB} MB = {limit_mb:.0f} MB",
        f"backend {peaks.backend_mb:.0f} MB, {worker}",
        max(peaks.backend_mb, peaks.worker_mb) <= limit_mb,
    )


def watch(work: Callable[[Database], Outcome], settings: Mapping[str, object] = {}) -> Peaks:
    """Run work on a new connection."""
    backend_mb = worker_mb = 0.0
    with server.connect(settings) as db, Database() as watcher, ThreadPoolExecutor(1) as pool:
        running = pool.submit(work, db)
        while not running.done():
            backend_mb = max(backend_mb, private_mb(db.pid))
            workers = watcher.rows("SELECT pid FROM pg_stat_activity WHERE leader_pid = %s", db.pid)
            worker_mb = max([worker_mb, *(private_mb(pid) for (pid,) in workers)])
            time.sleep(INTERVAL_SECONDS)
        return Peaks(running.result(), backend_mb, worker_mb, work_mem_mb(db))


def work_mem_mb(db: Database) -> float:
    db.run("LOAD 'cknn'")
    return int(db.value("SELECT setting FROM pg_settings WHERE name = 'cknn.work_mem'")) / 1024


def private_mb(pid: int) -> float:
    """A process that has just ended counts as 0."""
    try:
        status = Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return 0
    found = re.search(r"RssAnon:\s*(\d+) kB", status)
    return int(found[1]) / 1024 if found else 0
