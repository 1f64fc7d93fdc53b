#!/bin/sh
# Reads and changes znodes.
self=$(command -p readlink -f -- "$0") || exit
exec "${self%/*}/gregor" zookeeper-shell "$@"
