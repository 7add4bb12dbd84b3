#!/usr/bin/env bash
# Type-checks the library, the command and the reference server for macOS, with a private toolchain from conda-forge.
# Nothing is linked or run.
# Usage: macos.sh [--install-only]
set -euo pipefail
cd "$(dirname "$0")/../.."
source fixtures/servers/tools.sh
target=aarch64-apple-darwin
# No macOS library for 1.95 was to be had from conda-forge.
version=1.96.0

# --no-deps: rustc asks for a C toolchain, which the machine already has.
provide "rust-$target" conda_packages --no-deps "rust=$version" "rust-std-x86_64-unknown-linux-gnu=$version" "rust-std-$target=$version"
if [[ ${1:-} == --install-only ]]; then exit; fi

# Its own cargo too: rustup's would lead this rustc to the machine's libraries.
export PATH=$TOOLS/rust-$target/bin:$PATH RUSTFLAGS="-D warnings"
export TARGET_CC=$ROOT/.ci/skip-c.sh TARGET_AR=$ROOT/.ci/skip-c.sh
options=(--locked --target "$target" --target-dir "target/check-$target")
cargo check "${options[@]}" --package mcp-conform --no-default-features
cargo check "${options[@]}" --package mcp-conform --package palace-server
