#!/usr/bin/env bash
# rustfmt and clippy: the workspace, the library as a server repo takes it, and the rmcp fixture.
set -euo pipefail
cd "$(dirname "$0")/../.."
rmcp=fixtures/servers/rmcp/Cargo.toml

cargo fmt --all --check
cargo fmt --check --manifest-path "$rmcp"
cargo clippy --locked --workspace --all-targets -- -D warnings
cargo clippy --locked --package mcp-conform --lib --no-default-features -- -D warnings
cargo clippy --locked --manifest-path "$rmcp" --target-dir target/rmcp-lint -- -D warnings
