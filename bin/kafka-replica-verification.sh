#!/bin/sh
# Checks that the replicas of each partition hold the same records.
self=$(command -p readlink -f -- "$0") || exit
exec "${self%/*}/gregor" replica-verification "$@"
