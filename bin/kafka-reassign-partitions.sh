#!/bin/sh
# Moves partitions between brokers.
self=$(command -p readlink -f -- "$0") || exit
exec "${self%/*}/gregor" reassign-partitions "$@"
