#!/usr/bin/env bash
# Runs the GitHub action's script as the action does, on the debug build.
set -euo pipefail
cd "$(dirname "$0")/../.."
cargo build --locked --workspace
bin=$(realpath "${CARGO_TARGET_DIR:-target}/debug")
action=$PWD/.github/actions/mcp-conform/run.sh
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# expect STATUS ARGS: the action's smoke gate on the reference server ends with this status.
expect() {
  local status=0
  HOME=$scratch INPUT_COMMAND=smoke INPUT_CMD="'$bin/palace-server' --palace '$scratch/palace'" INPUT_ARGS=$2 \
    "$action" "$bin/mcp-conform" || status=$?
  if ((status != $1)); then
    echo "error: the action exited with $status, not $1" >&2
    exit 1
  fi
}

expect 0 $'--min-tools=8\n'
echo "The next run is meant to fail: an input with spaces and shell syntax must arrive as one tool name."
expect 1 $'--expect-tool\nno such tool $(touch expanded)'
[[ ! -e expanded ]]
