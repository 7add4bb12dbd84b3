#!/usr/bin/env bash
# Type-checks the library for Windows and macOS, with private toolchains from conda-forge. Nothing is linked or run.
# The default features stay off because they compile C, which takes the other platform's C toolchain.
set -euo pipefail
cd "$(dirname "$0")/../.."
source fixtures/servers/tools.sh

# check TARGET RUST_VERSION
check() {
  # --no-deps: the Windows library asks for a Windows host, and rustc for a C toolchain that the machine already has.
  provide "rust-$1" conda_packages --no-deps "rust=$2" "rust-std-x86_64-unknown-linux-gnu=$2" "rust-std-$1=$2"
  RUSTC=$TOOLS/rust-$1/bin/rustc RUSTFLAGS="-D warnings" \
    cargo check --locked --package mcp-conform --no-default-features --target "$1" --target-dir "target/check-$1"
}

check x86_64-pc-windows-msvc 1.95.0
# No macOS library for 1.95 was to be had from conda-forge.
check aarch64-apple-darwin 1.96.0
