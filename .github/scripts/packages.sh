#!/usr/bin/env bash
# Writes the wheel and the npm tarballs for this platform into OUT. It needs Rust, Python and npm.
# Usage: [MCP_CONFORM_BINARY=FILE] packages.sh OUT
set -euo pipefail
mkdir -p "${1:?usage: packages.sh OUT}"
out=$(cd "$1" && pwd)
if [[ -n ${MCP_CONFORM_BINARY:-} && $MCP_CONFORM_BINARY != /* ]]; then MCP_CONFORM_BINARY=$PWD/$MCP_CONFORM_BINARY; fi
cd "$(dirname "$0")/../.."
source .github/scripts/binary.sh

# Each platform's name in Rust, in npm and in a wheel.
platforms="\
x86_64-unknown-linux-gnu  linux-x64    manylinux2014_x86_64.manylinux_2_17_x86_64.musllinux_1_1_x86_64
aarch64-unknown-linux-gnu linux-arm64  manylinux2014_aarch64.manylinux_2_17_aarch64.musllinux_1_1_aarch64
aarch64-apple-darwin      darwin-arm64 macosx_11_0_arm64
x86_64-apple-darwin       darwin-x64   macosx_10_12_x86_64
x86_64-pc-windows-msvc    win32-x64    win_amd64"
if ! read -r _ platform tags < <(grep "^$host " <<<"$platforms"); then
  echo "error: there are no packages for $host; use \`cargo install\`" >&2
  exit 2
fi
if [[ $host == *linux* && $(readelf --program-headers "$binary") == *INTERP* ]]; then
  echo "warning: $binary is not static, so these packages suit only machines like this one" >&2
  tags=linux_${host%%-*}
fi

"$(command -v python3 || command -v python)" packages/python/build_wheel.py "$binary" "$version" "$tags" "$out"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# pack FOLDER FIELD=VALUE...
pack() (
  cp LICENSE-APACHE LICENSE-MIT "$1"
  cd "$1"
  export npm_config_update_notifier=false
  npm pkg set "version=$version" "${@:2}"
  # npm takes a package from a trusted workflow only if it names that workflow's repository.
  if [[ -n ${GITHUB_REPOSITORY:-} ]]; then
    npm pkg set repository.type=git "repository.url=git+$GITHUB_SERVER_URL/$GITHUB_REPOSITORY.git"
  fi
  echo "$out/$(npm pack --loglevel=error --pack-destination "$out")"
)

mkdir "$scratch/binary"
program=mcp-conform
if [[ $host == *windows* ]]; then program+=.exe; fi
install -m 755 "$binary" "$scratch/binary/$program"
# `preferUnplugged` has Yarn unpack it, since nothing can be run from inside an archive.
echo '{ "license": "MIT OR Apache-2.0", "preferUnplugged": true }' >"$scratch/binary/package.json"
pack "$scratch/binary" "name=mcp-conform-$platform" "description=The mcp-conform binary for $platform" \
  "os[]=${platform%-*}" "cpu[]=${platform#*-}"

cp -R packages/node "$scratch/main"
cp docs/node.md "$scratch/main/README.md"
dependencies=()
while read -r _ name _; do dependencies+=("optionalDependencies.mcp-conform-$name=$version"); done <<<"$platforms"
pack "$scratch/main" "${dependencies[@]}"
