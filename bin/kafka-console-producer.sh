#!/bin/sh
# Sends each line of its input to a topic.
self=$(command -p readlink -f -- "$0") || exit
exec "${self%/*}/gregor" console-producer "$@"
