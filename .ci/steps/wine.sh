#!/usr/bin/env bash
# Builds the Windows programs with mingw-w64, and runs them under Wine: the reference server, some faults, and what
# only Windows has. It needs root on Debian, to install both.
# Usage: wine.sh [--install-only]
set -euo pipefail
cd "$(dirname "$0")/../.."
source fixtures/servers/tools.sh
target=x86_64-pc-windows-gnu
bin=$ROOT/target/windows/$target/debug

if ! command -v x86_64-w64-mingw32-gcc >/dev/null || ! command -v wine >/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends gcc-mingw-w64-x86-64-win32 wine wine64
fi
provide rust-windows-gnu conda_packages --no-deps rust=1.95.0 rust-std-x86_64-unknown-linux-gnu=1.95.0 rust-src=1.95.0
if [[ ${1:-} == --install-only ]]; then exit; fi

# conda-forge has no standard library for this target, so cargo builds it from source, which is a nightly feature.
build() (
  export PATH=$TOOLS/rust-windows-gnu/bin:$PATH RUSTC_BOOTSTRAP=1
  local rustlib=$TOOLS/rust-windows-gnu/lib/rustlib object
  # Every program is linked with these two, and cargo does not build them.
  mkdir -p "$rustlib/$target/lib"
  for object in rsbegin rsend; do
    rustc --target $target --emit obj -o "$rustlib/$target/lib/$object.o" "$rustlib/src/rust/library/rtstartup/$object.rs"
  done
  CARGO_BUILD_WARNINGS=deny cargo build --locked -Zwarnings -Zbuild-std=std,panic_unwind --target $target --target-dir target/windows \
    --package mcp-conform --package palace-server --package fault-injector --bins
)
build

scratch=$(mktemp -d)
# The overrides keep Wine from downloading Mono and Gecko, and from adding to the desktop's menus.
export WINEPREFIX=$scratch/prefix WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe='
trap 'wineserver --kill || true; wineserver --wait; rm -rf "$scratch"' EXIT
mkdir "$WINEPREFIX"
wineserver --persistent
wine wineboot --init >"$scratch/wineboot.log" 2>&1

# A name with a space, as under `Program Files`.
work="$WINEPREFIX/drive_c/my server"
mkdir "$work"
cp "$bin"/{mcp-conform,palace-server,fault-injector}.exe "$work"
# Rust's standard library takes random numbers from a DLL that Wine 8.0 does not have yet.
x86_64-w64-mingw32-gcc -shared -o "$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll" -xc - -ladvapi32 <<'C'
#include <windows.h>
#include <ntsecapi.h>
__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE data, SIZE_T size) { return RtlGenRandom(data, size); }
C
cd "$work"

# expect STATUS TEXT COMMAND...: the Windows command ends with this status, and prints the text.
expect() {
  local status=0
  echo "wine ${*:3}"
  timeout 600 wine "${@:3}" </dev/null >"$scratch/output" 2>&1 || status=$?
  if ((status != $1)) || ! grep -qF -- "$2" "$scratch/output"; then
    cat "$scratch/output"
    die "expected the status $1 and the text '$2', and got the status $status"
  fi
}
# fault STATUS TEXT NAME OPTION...
fault() {
  cp "$ROOT/fixtures/faults/$3.json" fault.json
  expect "$1" "$2" "${run[@]}" "${@:4}" -- ./fault-injector.exe fault.json -- "${palace[@]}"
}
run=(mcp-conform.exe run)
# shellcheck disable=SC2016 # mcp-conform expands it
palace=(palace-server.exe --palace '${tmp}')

# Starting a process is slow under Wine.
expect 0 " pass, 0 fail" "${run[@]}" --reference --timeout 60s --jobs 2
grep " pass, " "$scratch/output"

fault 1 "FAIL stdio/stdout-only-messages" stdio/stdout-only-messages --quick
fault 1 "FAIL stdio/one-message-per-line" stdio/one-message-per-line --quick
fault 0 "ADVICE process/no-orphans" process/no-orphans --quick
fault 0 "Windows has no TERM" core/shutdown/exit-on-eof --quick --verbose
grep -F "still running 10s after its stdin was closed" "$scratch/output"
# Neither the orphan nor the server that ignores EOF has outlived its run.
wine wmic process get name </dev/null | tr -d '\0' >"$scratch/processes"
grep -q wmic.exe "$scratch/processes"
if grep -E 'fault-injector|palace-server' "$scratch/processes"; then die "a process outlived its run"; fi

# A `.cmd` shim as npm writes them, found through `Path` in Windows's own spelling.
mkdir shims
printf '@"%%~dp0..\\palace-server.exe" %%*\r\n' >shims/server.cmd
expect 0 'shims\server.cmd' "${run[@]}" --quick --env 'Path=C:\my server\shims' -- server "${palace[@]:1}"

# A finding's rerun line works in cmd.exe.
expect 1 "FAIL expect/tool" "${run[@]}" --quick --expect-tool 'a & b' -- 'C:\my server\palace-server.exe' "${palace[@]:1}"
sed -n 's/^ *rerun │ \(.*\)/@\1\r/p' "$scratch/output" >rerun.cmd
expect 1 'a & b' cmd /c rerun.cmd
