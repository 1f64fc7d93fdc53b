#!/bin/sh
# Shows transactions, and finds and aborts hanging ones.
self=$(command -p readlink -f -- "$0") || exit
exec "${self%/*}/gregor" transactions "$@"
