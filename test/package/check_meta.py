"""Usage: check_meta.py FOLDER VERSION.  META.json has PGXN's fields, and fits the release."""

import json
import sys
from pathlib import Path

REQUIRED = {"name", "version", "abstract", "maintainer", "license", "provides", "meta-spec"}

folder, version = Path(sys.argv[1]), sys.argv[2]
meta = json.loads((folder / "META.json").read_text())
extension = meta["provides"]["cknn"]

assert REQUIRED <= meta.keys()
assert meta["version"] == extension["version"] == version
assert extension["file"].endswith(f"--{version}.sql")
assert (folder / extension["file"]).is_file()
assert (folder / extension["docfile"]).is_file()
