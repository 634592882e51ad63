#!/usr/bin/env bash
# Usage: test/citus/run.sh [PYTEST-ARGUMENT...]
#
# Starts a Citus coordinator and two workers, if the server of PG_CONFIG has Citus.
set -euo pipefail
cd "$(dirname "$0")/../.."

sharedir=$("${PG_CONFIG:-pg_config}" --sharedir)
if [[ ! -e $sharedir/extension/citus.control ]]; then
    echo "Skipped: this PostgreSQL has no Citus. PG_CONFIG can name one that has."
    exit 77
fi
tools/packages test
exec tools/with-server tools/python -m pytest \
    -o 'pythonpath=test/oracle test/shards' test/citus "$@"
