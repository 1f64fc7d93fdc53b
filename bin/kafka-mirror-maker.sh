#!/bin/sh
# Copies topics from one cluster to another.
self=$(command -p readlink -f -- "$0") || exit
exec "${self%/*}/gregor" mirror-maker "$@"
