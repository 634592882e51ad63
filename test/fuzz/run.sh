#!/usr/bin/env bash
# Usage: test/fuzz/run.sh [--seed N] [--count N] [--only NAME]
#
# Fuzzes every decoder, under ASan and UBSan.  The same seed gives the same inputs.
set -euo pipefail
cd "$(dirname "$0")/../.."

tools/packages sanitize
exec test/sanitize/with-server tools/python test/fuzz/fuzz.py "$@"
