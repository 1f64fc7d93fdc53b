#!/bin/sh
# Stops the brokers of this installation.
self=$(command -p readlink -f -- "$0") || exit
exec "${self%/*}/gregor" server-stop "$@"
