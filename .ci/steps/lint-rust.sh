#!/usr/bin/env bash
# rustfmt and clippy: the workspace, the library with each feature that a server repo can take, and the rmcp fixture.
set -euo pipefail
cd "$(dirname "$0")/../.."
rmcp=fixtures/servers/rmcp/Cargo.toml

cargo fmt --all --check
cargo fmt --check --manifest-path "$rmcp"
cargo clippy --locked --workspace --all-targets -- -D warnings
cargo clippy --locked --package mcp-conform --lib --no-default-features -- -D warnings
for feature in http sandbox probe; do
  cargo clippy --locked --package mcp-conform --lib --no-default-features --features "$feature" -- -D warnings
done
cargo clippy --locked --manifest-path "$rmcp" --target-dir target/rmcp-lint -- -D warnings
