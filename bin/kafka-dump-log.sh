#!/bin/sh
# Prints and checks segments, indexes and producer snapshots.
self=$(command -p readlink -f -- "$0") || exit
exec "${self%/*}/gregor" dump-log "$@"
