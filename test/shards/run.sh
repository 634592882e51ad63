#!/usr/bin/env bash
# Usage: test/shards/run.sh [PYTEST-ARGUMENT...]
#
# Starts a coordinator and two shards, and checks the answers and what the shards are asked.
set -euo pipefail
cd "$(dirname "$0")/../.."

tools/packages test
exec tools/with-server tools/python -m pytest -o pythonpath=test/oracle test/shards "$@"
