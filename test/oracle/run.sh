#!/usr/bin/env bash
# Runs the comparisons that make test leaves out for their length.
set -euo pipefail
cd "$(dirname "$0")/../.."

tools/packages test
exec tools/oracle -m slow
