#!/usr/bin/env bash
# Runs the unit and regression tests under ASan and UBSan, with assertions on.
# Any report fails.
set -euo pipefail
cd "$(dirname "$0")/../.."

tools/packages sanitize

# Leak detection needs ptrace, which containers often deny.
ASAN_OPTIONS=detect_leaks=0 UBSAN_OPTIONS=print_stacktrace=1 \
    tools/private-make -f test/sanitize/sanitize.mk unit &
unit=$!
status=0
test/sanitize/with-server tools/private-make installcheck || status=1
wait "$unit" || status=1
exit "$status"
