#!/usr/bin/env bash
# Usage: test/citus/run.sh [PYTEST-ARGUMENT...]
#
# Starts a Citus coordinator and two workers, if the server of PG_CONFIG has Citus.
set -euo pipefail
cd "$(dirname "$0")/../.."

if [[ ! -e $("${PG_CONFIG:-pg_config}" --sharedir)/extension/citus.control ]]; then
    echo "Skipped: this PostgreSQL has no Citus. PG_CONFIG can name one that has."
    exit
fi
tools/packages test
exec tools/with-server tools/python -m pytest \
    -o 'pythonpath=test/oracle test/shards' test/citus "$@"
