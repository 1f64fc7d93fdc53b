#!/bin/sh
# Creates, lists, describes, alters and deletes topics.
self=$(command -p readlink -f -- "$0") || exit
exec "${self%/*}/gregor" topics "$@"
