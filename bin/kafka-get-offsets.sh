#!/bin/sh
# Prints the offsets of partitions.
self=$(command -p readlink -f -- "$0") || exit
exec "${self%/*}/gregor" get-offsets "$@"
