#!/usr/bin/env bash
# The HTML report in Debian's Chromium. It uses the programs that `cargo test --workspace` has built.
# Usage: browser.sh [--install-only]
set -euo pipefail
cd "$(dirname "$0")/../.."
source fixtures/servers/tools.sh

if ! command -v chromium >/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends chromium fonts-dejavu-core >/dev/null
fi
node_project browser fixtures/browser
if [[ ${1:-} == --install-only ]]; then exit; fi

[[ -x target/debug/mcp-conform ]] || die "run \`cargo build --workspace\` first"
PROGRAMS=$PWD/target/debug CHROMIUM=$(command -v chromium) node --test-reporter=spec "$TOOLS/browser/report.test.js"
