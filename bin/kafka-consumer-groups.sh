#!/bin/sh
# Lists, describes and deletes consumer groups, and resets their offsets.
self=$(command -p readlink -f -- "$0") || exit
exec "${self%/*}/gregor" consumer-groups "$@"
