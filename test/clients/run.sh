#!/usr/bin/env bash
# Usage: test/clients/run.sh [PYTEST-ARGUMENT...]
#
# Runs the examples of docs/clients.md, and checks what it says of each driver.
set -euo pipefail
cd "$(dirname "$0")/../.."

tools/packages clients

# Debian 12's Django and SQLAlchemy predate psycopg 3, and it has no client for pgvector.
prefix=$(tools/conda-env clients python=3.13 asyncpg=0.31 django=5.2 pgvector-python=0.4.2 \
    psycopg=3 pytest sqlalchemy=2)
export PYTHON=$prefix/bin/python PYTHONDONTWRITEBYTECODE=1
# No Java program here runs long enough to repay the optimizing compiler.
export JAVA_TOOL_OPTIONS="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"

exec tools/with-npm tools/with-server tools/python -m pytest -o pythonpath=docs/examples \
    test/clients "$@"
