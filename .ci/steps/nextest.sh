#!/usr/bin/env bash
# The example repository under cargo nextest, which runs each trial in a process of its own.
set -euo pipefail
cd "$(dirname "$0")/../.."

cargo nextest --version >/dev/null 2>&1 || cargo install --locked cargo-nextest
cargo nextest run --locked --workspace --status-level fail -E 'package(example-server)'
