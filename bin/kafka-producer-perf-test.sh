#!/bin/sh
# Measures how fast records are written.
self=$(command -p readlink -f -- "$0") || exit
exec "${self%/*}/gregor" producer-perf-test "$@"
