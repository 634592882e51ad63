#!/usr/bin/env bash
# Runs the specs, each of which interleaves the statements of several sessions.
set -euo pipefail
cd "$(dirname "$0")"

../../tools/packages isolation
support=$(dirname "$("${PG_CONFIG:-pg_config}" --pgxs)")/../test
results=$(mktemp -d -t cknn-isolation.XXXXXX)
trap 'rm -rf "$results"' EXIT
mapfile -t specs < <(basename --suffix=.spec specs/*.spec)

if ! ../../tools/with-server "$support/isolation/pg_isolation_regress" --bindir= \
    --load-extension=cknn --outputdir="$results" "${specs[@]}"; then
    find "$results" -name regression.diffs -exec cat {} + >&2
    exit 1
fi
