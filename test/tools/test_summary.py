"""tools/test-all counts each suite as what it was, and a suite that cannot run as skipped."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
STATUSES = {"absent": 77, "broken": 1, "fine": 0, "good": 0, "killed": 143}


def write_script(path: Path, body: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@pytest.mark.parametrize("suites, status, passed, failed, skipped, counts", [
    ([], 1, "fine good", "broken killed", "absent", "2 passed, 2 failed, 1 skipped"),
    (["good", "absent"], 0, "good", "none", "absent", "1 passed, 0 failed, 1 skipped"),
    (["absent"], 0, "none", "none", "absent", "0 passed, 0 failed, 1 skipped"),
    (["misspelled", "good"], 1, "good", "misspelled", "none", "1 passed, 1 failed, 0 skipped"),
])
def test_counts(
    tmp_path: Path, suites: list[str], status: int, passed: str, failed: str, skipped: str,
    counts: str,
) -> None:
    (tmp_path / "tools").mkdir()
    test_all = shutil.copy(CHECKOUT / "tools/test-all", tmp_path / "tools")
    for suite, its_status in STATUSES.items():
        write_script(tmp_path / "test" / suite / "run.sh", f"exit {its_status}")

    done = subprocess.run([test_all, *suites], capture_output=True, text=True)

    assert done.stdout.splitlines()[-4:] == [
        f"Passed: {passed}", f"Failed: {failed}", f"Skipped: {skipped}", counts
    ]
    assert done.returncode == status


@pytest.mark.parametrize("suite, program, answer", [
    ("citus", "pg_config", "/nonexistent"), ("portability", "uname", "aarch64")
])
def test_suite_that_cannot_run(tmp_path: Path, suite: str, program: str, answer: str) -> None:
    write_script(tmp_path / program, f"echo {answer}")
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}

    done = subprocess.run(
        [CHECKOUT / "test" / suite / "run.sh"], env=environment, capture_output=True, text=True
    )

    assert done.returncode == 77
    assert done.stdout.startswith("Skipped: ")
