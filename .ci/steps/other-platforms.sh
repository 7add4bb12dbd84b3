#!/usr/bin/env bash
# Type-checks the library, the command and the reference server for Windows and macOS, with private toolchains from
# conda-forge. Nothing is linked or run.
set -euo pipefail
cd "$(dirname "$0")/../.."
source fixtures/servers/tools.sh

# check TARGET RUST_VERSION
check() (
  # --no-deps: rustc asks for a C toolchain, which the machine already has.
  provide "rust-$1" conda_packages --no-deps "rust=$2" "rust-std-x86_64-unknown-linux-gnu=$2" "rust-std-$1=$2"
  # Its own cargo too: rustup's would lead this rustc to the machine's libraries.
  export PATH=$TOOLS/rust-$1/bin:$PATH RUSTFLAGS="-D warnings"
  export TARGET_CC=$ROOT/.ci/skip-c.sh TARGET_AR=$ROOT/.ci/skip-c.sh
  local options=(--locked --target "$1" --target-dir "target/check-$1")
  cargo check "${options[@]}" --package mcp-conform --no-default-features
  cargo check "${options[@]}" --package mcp-conform --package palace-server
)

check x86_64-pc-windows-msvc 1.95.0
# No macOS library for 1.95 was to be had from conda-forge.
check aarch64-apple-darwin 1.96.0
