#!/usr/bin/env bash
# Usage: test/versions/run.sh [VERSION...]
#
# Builds cknn without warnings for conda-forge's PostgreSQL, by default 18, then
# runs pg_regress, the README's example and the tests that need pgvector.
set -euo pipefail
cd "$(dirname "$0")/../.."

tools/packages test
export COPT=-Werror

for version in "${@:-18}"; do
    echo "== PostgreSQL $version"
    prefix=$(tools/conda-env "postgresql-$version" "postgresql=$version" pgvector)
    (
        export PG_CONFIG=$prefix/bin/pg_config

        # Before 18, a copy of this server cannot be told to look in its own folders.
        if ((version < 18)); then
            trap 'tools/private-make uninstall' EXIT
            tools/private-make install
        fi

        # Without pgvector, its tests would be skipped.
        tools/with-server bash -ec '
            psql --no-psqlrc --command="BEGIN; CREATE EXTENSION vector; ROLLBACK" >/dev/null
            tools/private-make installcheck
            exec tools/python -m pytest test/oracle/test_pgvector.py test/oracle/test_readme.py \
                test/oracle/test_guides.py::test_ticket_routing'
    )
done
