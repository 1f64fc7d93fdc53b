#!/bin/sh
# Creates, lists, describes and alters topics.
self=$(command -p readlink -f -- "$0") || exit
exec "${self%/*}/gregor" topics "$@"
