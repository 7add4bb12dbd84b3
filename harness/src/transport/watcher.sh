# shellcheck shell=sh
# What the watcher reads first; see watcher.rs. The harness then sets and unsets variables named
# mcp_conform_STAGE_NUMBER, each holding the command that removes one thing.

# Prints the descendants of a process, where /proc lists them.
descendants() {
  # shellcheck disable=SC2013 # The file holds words on one line.
  for child in $(cat /proc/"$1"/task/*/children); do
    echo "$child"
    descendants "$child"
  done
}

kill_group() {
  # shellcheck disable=SC2046 # One word for each process.
  kill -s KILL -- "-$1" $(descendants "$1")
}

# Each pass also finds what the processes killed by the last one were just starting.
kill_marked() {
  for _ in 1 2 3 4 5 6 7 8 9 10; do
    files=$(grep -lsF -e "$1" /proc/[0-9]*/environ)
    [ -n "$files" ] || return
    for file in $files; do
      file=${file#/proc/}
      kill -s KILL "${file%/environ}"
    done
  done
}

# Looks twice, since the engine may still be creating a container for a client that has been killed.
remove_containers() {
  filter=$1
  shift
  for pause in 0 2; do
    sleep "$pause"
    for id in $("$@" ps --all --quiet --filter "$filter"); do
      "$@" rm --force --volumes "$id"
    done
  done
}

# A case or its server may have made parts of the folder unwritable.
remove_folder() {
  rm -rf -- "$1" || { chmod -R u+rwx "$1"; rm -rf -- "$1"; }
}

# Folders come last, when nothing is left that could write in them.
clean_up() {
  for stage in group marked container folder; do
    number=0
    while [ "$number" -lt "$made" ]; do
      number=$((number + 1))
      eval "removal=\${mcp_conform_${stage}_$number:-}"
      if [ -n "${removal:-}" ]; then (eval "$removal") & fi
    done
    wait
  done
}

made=0
PATH=$PATH:/usr/bin:/bin
trap '' HUP INT QUIT TERM
trap clean_up EXIT
