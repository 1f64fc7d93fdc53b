#!/bin/sh
# Holds a preferred or an unclean election.
self=$(command -p readlink -f -- "$0") || exit
exec "${self%/*}/gregor" leader-election "$@"
