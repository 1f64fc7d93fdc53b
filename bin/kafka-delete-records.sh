#!/bin/sh
# Deletes the records of partitions below given offsets.
self=$(command -p readlink -f -- "$0") || exit
exec "${self%/*}/gregor" delete-records "$@"
