#!/bin/sh
# Prints the records of a topic.
self=$(command -p readlink -f -- "$0") || exit
exec "${self%/*}/gregor" console-consumer "$@"
