#!/bin/sh
# Measures how fast records are read.
self=$(command -p readlink -f -- "$0") || exit
exec "${self%/*}/gregor" consumer-perf-test "$@"
