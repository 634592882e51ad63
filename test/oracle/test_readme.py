"""The README's first example runs, and prints what the README says."""

import re
import subprocess
from pathlib import Path

README = Path(__file__).parents[2] / "README.md"


def test_first_prediction(empty_database):
    """It needs no superuser, only the database's owner."""
    example = re.search(r"```sql\n(.*?)```", README.read_text(), re.DOTALL)[1]
    promised = re.findall(r"^--  (.*)", example, re.MULTILINE)
    db = empty_database()
    db.run(f"GRANT CREATE ON DATABASE {db.name} TO pg_database_owner")

    printed = subprocess.check_output(
        ["psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--tuples-only", db.name],
        input="SET ROLE pg_database_owner;" + example, text=True,
    )

    lines = [line.strip() for line in printed.splitlines() if line]
    assert len(promised) == 3 and lines[-3:] == promised
