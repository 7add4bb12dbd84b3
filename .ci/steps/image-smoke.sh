#!/usr/bin/env bash
# Builds the reference server's image and runs the smoke gate on it.
# Usage: image-smoke.sh ENGINE    docker or podman
set -euo pipefail
engine=${1:?usage: image-smoke.sh docker|podman}
cd "$(dirname "$0")/../.."

fixtures/docker/build-image.sh "$engine"
# The tests' build. `cargo build` gives some dependencies other features, and would compile the harness again.
cargo test --locked --workspace --no-run --quiet
"${CARGO_TARGET_DIR:-target}/debug/mcp-conform" smoke --docker mcp-conform-palace:test --min-tools 8 --engine "$engine"
