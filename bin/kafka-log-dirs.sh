#!/bin/sh
# Prints the size of each replica in each log dir.
self=$(command -p readlink -f -- "$0") || exit
exec "${self%/*}/gregor" log-dirs "$@"
