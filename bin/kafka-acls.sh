#!/bin/sh
# Shows and changes who may do what.
self=$(command -p readlink -f -- "$0") || exit
exec "${self%/*}/gregor" acls "$@"
