#!/usr/bin/env bash
# Usage: test/random/run.sh [--seeds COUNT] [--first-seed N] [PYTEST-ARGUMENT...]
#
# Crosses sources, options, routes, training and schema changes at random, against a k-NN in
# plain SQL.  A seed that fails leaves its SQL in build/random, for tools/with-server psql -f.
set -euo pipefail
cd "$(dirname "$0")/../.."

tools/packages test
exec tools/with-server tools/python -m pytest test/random "$@"
