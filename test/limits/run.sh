#!/usr/bin/env bash
# Usage: test/limits/run.sh [PYTEST-ARGUMENT...]
#
# Checks the limits that docs/limits.md states, and what long or large jobs do to memory.
set -euo pipefail
cd "$(dirname "$0")/../.."

tools/packages test
exec tools/with-server tools/python -m pytest test/limits "$@"
