#!/bin/sh
# Shows and changes the settings of topics and brokers.
self=$(command -p readlink -f -- "$0") || exit
exec "${self%/*}/gregor" configs "$@"
