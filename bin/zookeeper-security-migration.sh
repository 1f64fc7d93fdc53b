#!/bin/sh
# Secures the znodes of a cluster, or opens them again.
self=$(command -p readlink -f -- "$0") || exit
exec "${self%/*}/gregor" zookeeper-security-migration "$@"
