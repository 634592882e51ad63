#!/usr/bin/env bash
# The node-postgres example prints what the end of docs/clients.md shows.
set -euo pipefail
cd "$(dirname "$0")/../.."

tools/packages clients

promised=$(sed -n '/^node predict.cjs$/,$p' docs/clients.md | sed '1d; /^```/d')
printed=$(tools/with-npm tools/with-server node docs/examples/predict.cjs)
diff <(echo "$promised") <(echo "$printed")
echo "clients: 1 passed, 0 failed"
