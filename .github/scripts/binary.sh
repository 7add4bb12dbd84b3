# shellcheck shell=bash
# Sourced from the checkout's root. Sets `binary`, `version` and `host` for the program that is released.
# It is built here, unless MCP_CONFORM_BINARY names one.

host=$(rustc --print host-tuple)
if [[ -n ${MCP_CONFORM_BINARY:-} ]]; then
  binary=$MCP_CONFORM_BINARY
else
  binary=${CARGO_TARGET_DIR:-target}/$host/release/mcp-conform
  if [[ $host == *windows* ]]; then binary+=.exe; fi
  # With the C library linked in, it runs on Linux with an older glibc or with musl, and on Windows without Visual C++.
  static="-C target-feature=+crt-static"
  if [[ $host == *darwin ]]; then static=; fi
  # Naming the target keeps the flag from procedural macros, which cannot be static.
  RUSTFLAGS=$static cargo build --locked --release --target "$host" --package mcp-conform --bin mcp-conform
fi
version=$("$binary" --version)
version=${version##* }
