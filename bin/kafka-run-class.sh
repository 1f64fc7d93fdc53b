#!/bin/sh
# Runs the command that stands for one of Kafka's Java classes.
self=$(command -p readlink -f -- "$0") || exit
exec "${self%/*}/gregor" run-class "$@"
