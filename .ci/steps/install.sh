#!/usr/bin/env bash
# Installs the command as users do, from a git URL (the last commit) and from the packaged crates, and runs each
# copy outside the checkout.
set -euo pipefail
cd "$(dirname "$0")/../.."
checkout=$PWD
# Both installs reuse the dependencies that the tests' build has compiled, but leave its programs in place.
export CARGO_BUILD_BUILD_DIR=$checkout/target CARGO_TARGET_DIR=$checkout/target/install
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

rm -rf "$CARGO_TARGET_DIR/package"
# The install below is the verification.
cargo package --workspace --locked --allow-dirty --no-verify
cd "$scratch"

cargo install --debug --locked --root from-git --git "file://$checkout" mcp-conform
from-git/bin/mcp-conform run --reference

unpack() {
  mkdir "$1"
  # -m dates the files now. With the archive's fixed dates, cargo would take an earlier build for fresh.
  tar -xzmf "$CARGO_TARGET_DIR/package/$1"-[0-9]*.crate -C "$1" --strip-components 1
}
unpack mcp-conform
# Our other crates are not published. The fetch records the patch in the packaged lock file and moves nothing else.
printf '\n[patch.crates-io]\n' >>mcp-conform/Cargo.toml
for manifest in "$checkout"/reference-server/Cargo.toml "$checkout"/harness/*/Cargo.toml; do
  crate=$(sed -n '/^name = /{s/.*"\(.*\)"/\1/p;q;}' "$manifest")
  unpack "$crate"
  printf '%s = { path = "../%s" }\n' "$crate" "$crate" >>mcp-conform/Cargo.toml
done
cargo fetch --quiet --manifest-path mcp-conform/Cargo.toml
cargo install --debug --locked --root from-package --path mcp-conform
from-package/bin/mcp-conform run --reference
