#!/bin/sh
# Starts a broker.
self=$(command -p readlink -f -- "$0") || exit
exec "${self%/*}/gregor" server-start "$@"
