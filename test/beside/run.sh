#!/usr/bin/env bash
# Usage: test/beside/run.sh [PYTEST-ARGUMENT...]
#
# Runs cknn preloaded, beside other libraries that hook the server: the regression tests
# with pg_stat_statements and auto_explain watching every statement, and then the tests here.
set -euo pipefail
cd "$(dirname "$0")/../.."

tools/packages test

# The server may run as another user.
umask 022
work=$(mktemp -d /tmp/cknn-beside.XXXXXX)
chmod 755 "$work"
trap 'rm -rf "$work"' EXIT
"${CC:-gcc}" -shared -fPIC -D_GNU_SOURCE -I"$("${PG_CONFIG:-pg_config}" --includedir-server)" \
    -idirafter tools/include -o "$work/archive.so" test/beside/archive.c

export CKNN_ARCHIVE=$work/archive.so CKNN_SETTINGS="
shared_preload_libraries = 'pg_stat_statements, cknn, auto_explain'
pg_stat_statements.track = all
pg_stat_statements.track_planning = on
auto_explain.log_min_duration = 0
auto_explain.log_nested_statements = on
auto_explain.log_analyze = on
auto_explain.log_verbose = on"
tools/with-server bash -ec '
    tools/private-make installcheck
    exec tools/python -m pytest test/beside "$@"' bash "$@"
