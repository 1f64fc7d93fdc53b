#!/bin/sh
# Shows a consumer group's lag.
self=$(command -p readlink -f -- "$0") || exit
exec "${self%/*}/gregor" consumer-offset-checker "$@"
