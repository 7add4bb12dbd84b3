#!/usr/bin/env bash
# Takes the place of another platform's C compiler and archiver under `cargo check`. Dependencies' build scripts
# compile C even then, and the check never reads the result, so an empty output file is enough.
set -euo pipefail
previous=
for argument; do
  case $previous in -o | cq | cqD) : >"$argument" ;; esac
  case $argument in -out:*) : >"${argument#-out:}" ;; esac
  previous=$argument
done
