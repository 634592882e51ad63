#!/usr/bin/env bash
# Usage: test/tools/run.sh [PYTEST-ARGUMENT...]
#
# Checks what the other suites rely on in tools/, and the pages' links.  It needs no server.
set -euo pipefail
cd "$(dirname "$0")/../.."

tools/packages test
exec tools/python -m pytest test/tools "$@"
