"""The README's first example runs, and prints what the README says."""

import re
import subprocess
from pathlib import Path

README = Path(__file__).parents[2] / "README.md"


def test_first_prediction(empty_database):
    """It needs no superuser, only the database's owner."""
    example = re.search(r"```sql\n(.*?)```", README.read_text(), re.DOTALL)[1]
    promised = example.splitlines()[-1].removeprefix("--").strip()
    db = empty_database()
    db.run(f"GRANT CREATE ON DATABASE {db.name} TO pg_database_owner")

    printed = subprocess.check_output(
        ["psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--tuples-only", db.name],
        input="SET ROLE pg_database_owner;" + example, text=True,
    )

    assert printed.strip().splitlines()[-1].strip() == promised
