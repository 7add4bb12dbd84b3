#!/usr/bin/env bash
# Has the official conformance suite judge the reference server over HTTP, on loopback, with no baseline.
# Usage: official-suite.sh PALACE_SERVER | --install-only
set -euo pipefail
server=$(realpath -- "${1:?usage: official-suite.sh PALACE_SERVER}")
cd "$(dirname "$0")/../.."

version=0.2.0-alpha.12
tools=$PWD/target/tools/official-suite
package=$tools/node_modules/@modelcontextprotocol/conformance

# The suite needs Node 22.
if (($(node --print 'parseInt(process.versions.node)' 2>/dev/null || echo 0) < 22)); then
  [[ -x $tools/node/bin/node ]] || micromamba create --yes --quiet --prefix "$tools/node" --channel conda-forge nodejs=22
  PATH=$tools/node/bin:$PATH
fi
if ! grep --quiet --no-messages "\"version\": \"$version\"" "$package/package.json"; then
  mkdir -p "$tools"
  npm install --prefix "$tools" --ignore-scripts --no-audit --no-fund "@modelcontextprotocol/conformance@$version"
fi
if [[ ${1:-} == --install-only ]]; then exit; fi

scratch=$(mktemp -d)
hub=
clean_up() {
  [[ -z $hub ]] || { kill "$hub" && wait "$hub"; } || true
  rm -rf "$scratch"
}
trap clean_up EXIT

mkfifo "$scratch/url"
env -i "$server" serve --listen 127.0.0.1:0 --fixtures --palace "$scratch/palace" >"$scratch/url" &
hub=$!
read -r -t 30 url <"$scratch/url"

# judge REVISION SCORED_SCENARIOS
judge() {
  local log=$scratch/$1.log started=$SECONDS passed=0 scenario
  if ! (cd "$scratch" && node "$package/dist/index.js" server --url "$url" --requirements "$1") >"$log" 2>&1; then
    cat "$log"
    echo "error: the official suite failed in $1" >&2
    return 1
  fi
  while read -r scenario; do
    if grep --quiet --extended-regexp " $scenario: [1-9][0-9]* passed, 0 failed" "$log"; then
      passed=$((passed + 1))
    else
      echo "error: $scenario did not pass in $1" >&2
    fi
  done < <(sed -n '/^server:/,/^[a-z]/s/^  - //p' "$package/requirements/$1.yaml")
  echo "$1: $passed of $2 scored scenarios passed, in $((SECONDS - started)) s"
  ((passed == $2)) || { cat "$log" && return 1; }
}

judge 2025-11-25 30
judge 2026-07-28 37

# The scenarios for tasks are run with the others, but not scored. The suite itself skips every check of the one on notifications.
tasks=(lifecycle capability-negotiation wire-fields request-state-removal mrtr-input request-headers dispatch-and-envelope
  required-task-error mrtr-composition)
for scenario in "${tasks[@]}"; do
  if ! grep --quiet --extended-regexp " tasks-$scenario.*: [1-9][0-9]* passed, 0 failed" "$scratch/2026-07-28.log"; then
    cat "$scratch/2026-07-28.log"
    echo "error: tasks-$scenario did not pass" >&2
    exit 1
  fi
done
echo "2026-07-28: ${#tasks[@]} unscored scenarios for tasks passed"
