#!/bin/sh
# Has the first replica of partitions lead.
self=$(command -p readlink -f -- "$0") || exit
exec "${self%/*}/gregor" preferred-replica-election "$@"
