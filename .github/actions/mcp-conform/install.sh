#!/usr/bin/env bash
# Puts the command in FOLDER/bin: from the release of this action's own version, or else built from its source.
# Usage: [RELEASES=URL] install.sh FOLDER    RELEASES holds a folder for each tag. Without it, this builds.
set -euo pipefail
mkdir -p "${1:?usage: install.sh FOLDER}/bin"
folder=$(cd "$1" && pwd)
# In the action's own checkout, so that the caller's toolchain file and cargo settings do not apply.
cd "$(dirname "$0")/../../.."

build() {
  if ! command -v cargo >/dev/null; then
    echo "error: $1, and there is no Rust to build it with; use the tag of a release, or install Rust 1.95" >&2
    exit 2
  fi
  echo "Building mcp-conform, since $1"
  exec cargo install --locked --path . --root "$folder"
}

version=$(sed -n 's/^version = "\(.*\)".*/\1/p' Cargo.toml)
case $(uname -s)-$(uname -m) in
  Linux-x86_64) host=x86_64-unknown-linux-gnu ;;
  Linux-aarch64) host=aarch64-unknown-linux-gnu ;;
  Darwin-arm64) host=aarch64-apple-darwin ;;
  Darwin-x86_64) host=x86_64-apple-darwin ;;
  MINGW*-x86_64 | MSYS*-x86_64) host=x86_64-pc-windows-msvc ;;
  *) build "no release is made for $(uname -sm)" ;;
esac
[[ -n ${RELEASES:-} ]] || build "no release was asked for"

name=mcp-conform-$version-$host
for file in "$name.tar.gz" SHA256SUMS; do
  curl --fail --silent --show-error --location --retry 3 --output "$folder/$file" "$RELEASES/v$version/$file" ||
    build "$file of v$version could not be downloaded"
done

cd "$folder"
expected=$(awk -v file="$name.tar.gz" '$2 == file { print $1 }' SHA256SUMS)
actual=$(if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi <"$name.tar.gz")
# No fallback here: someone has to look at a release that has been changed.
if [[ ${actual%% *} != "$expected" ]]; then
  echo "error: $name.tar.gz has the SHA-256 sum ${actual%% *}, but SHA256SUMS lists ${expected:-none}" >&2
  exit 2
fi
tar -xzf "$name.tar.gz" -C bin --strip-components 1
